// The layers other than the norms. Weights are f32, start as PyTorch's do, and have its names.
#pragma once

#include <tare/linear_ops.hpp>
#include <tare/module.hpp>

namespace tare {

/// The optional parts of a Linear.
struct LinearOptions {
  bool bias = true;
};

/// `linear`: [..., in] to [..., out].
class Linear : public Layer {
 public:
  /// Throws unless both sizes are positive.
  Linear(Index in, Index out, const LinearOptions& options = {});

  Tensor forward(const Tensor& x) const override;
  void visit(Visitor& visitor) override;

  Parameter weight;  ///< [out, in]
  Parameter bias;    ///< [out], or empty
};

/// As Conv2dOptions, and whether there is a bias.
struct Conv2dLayerOptions {
  Layout layout = Layout::nchw;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  Index groups = 1;
  bool bias = true;
};

/// `conv2d` from `in` channels to `out`.
class Conv2d : public Layer {
 public:
  /// Throws unless the sizes are positive, and the groups divide both numbers of channels.
  Conv2d(Index in, Index out, Size2d kernel, const Conv2dLayerOptions& options = {});

  /// What it passes to `conv2d`.
  const Conv2dOptions& options() const { return options_; }

  Tensor forward(const Tensor& x) const override;
  void visit(Visitor& visitor) override;

  Parameter weight;  ///< [out, in / groups, height, width]
  Parameter bias;    ///< [out], or empty

 private:
  Conv2dOptions options_;
};

/// `max_pool2d`.
class MaxPool2d : public Layer {
 public:
  explicit MaxPool2d(Size2d size, const Pool2dOptions& options = {})
      : size_{size}, options_{options} {}
  Tensor forward(const Tensor& x) const override;

 private:
  Size2d size_;
  Pool2dOptions options_;
};

/// `relu`.
class ReLU : public Layer {
 public:
  ReLU() = default;
  Tensor forward(const Tensor& x) const override;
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
