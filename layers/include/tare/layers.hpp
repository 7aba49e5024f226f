// The basic layers. Weights are f32, start as PyTorch's do, and have its names.
#pragma once

#include <tare/activation_layers.hpp>
#include <tare/indexing.hpp>
#include <tare/layout.hpp>
#include <tare/module.hpp>

namespace tare {

/// A layer with one weight and perhaps a bias, which WeightNorm and SpectralNorm can wrap.
class WeightedLayer : public Layer {
 public:
  /// The layer's result with another weight in place of its own.
  virtual Tensor apply(const Tensor& x, const Tensor& with_weight) const = 0;

  /// The axis of the weight that goes with the output's channels.
  virtual int output_axis() const { return 0; }

  Tensor forward(const Tensor& x) const override { return apply(x, weight); }
  void visit(Visitor& visitor) override;

  Parameter weight;
  Parameter bias;  ///< [out], or empty

 protected:
  WeightedLayer() = default;

  /// PyTorch's default for both: uniform within 1 / sqrt(the product of the weight's later axes).
  void initialize(const Shape& weight_shape, Index outputs, bool has_bias);
};

/// The optional parts of a Linear.
struct LinearOptions {
  bool bias = true;
};

/// `linear`: [..., in] to [..., out].
class Linear : public WeightedLayer {
 public:
  /// The weight is [out, in]. Throws unless both sizes are positive.
  Linear(Index in, Index out, const LinearOptions& options = {});
  Tensor apply(const Tensor& x, const Tensor& with_weight) const override;
};

/// `embedding`: integer indices [...] to [..., width].
class Embedding : public WeightedLayer {
 public:
  /// The weight is [count, width], and starts standard normal. Throws unless both are positive.
  Embedding(Index count, Index width);

  /// The row `padding_idx` starts as zeros, and gets no gradient. Throws if there is no such row.
  Embedding(Index count, Index width, const EmbeddingOptions& options);
  Tensor apply(const Tensor& x, const Tensor& with_weight) const override;

 private:
  EmbeddingOptions options_;
};

/// `dropout` from the default generator in training, and nothing in eval mode.
class Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5) : p_{p} {}
  Tensor forward(const Tensor& x) const override;

 private:
  double p_;
};

/// The layout of a Flatten's input.
struct FlattenOptions {
  Layout layout = Layout::nchw;
};

/// [N, ...] to [N, features], always in channels-second order, so that one set of weights serves
/// both layouts.
class Flatten : public Layer {
 public:
  explicit Flatten(const FlattenOptions& options = {}) : layout_{options.layout} {}
  Tensor forward(const Tensor& x) const override;

 private:
  Layout layout_;
};

}  // namespace tare
