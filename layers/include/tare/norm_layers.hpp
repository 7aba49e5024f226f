// The ops of <tare/norms.hpp> as layers, for inputs of any rank. gamma is `weight`, and starts at 1
// less any `gamma_offset`; beta is `bias` and starts at 0. An input with another number of channels
// throws.
#pragma once

#include <memory>
#include <optional>
#include <tare/layers.hpp>
#include <tare/module.hpp>
#include <tare/norms.hpp>

namespace tare {

struct NormEpilogue;

/// A layer with a gamma and a beta, either of which may be empty.
class AffineNorm : public Layer {
 public:
  void visit(Visitor& visitor) override;

  Parameter weight;
  Parameter bias;

 protected:
  AffineNorm(const char* name, const Shape& shape, bool has_weight, bool has_bias,
             double gamma_offset = 0);
  const Shape& shape() const { return shape_; }

 private:
  Shape shape_;
};

/// What a norm over channels can take beside x, as in BatchNormOptions.
struct NormInputs {
  Tensor residual{};
  Tensor lengths{};
};

/// A norm that can keep running statistics: BatchNorm or InstanceNorm. A batch that would make one
/// of them NaN or infinite leaves them all as they are.
class TrackingNorm : public AffineNorm {
 public:
  /// [C], or empty if the layer tracks none.
  Parameter running_mean() const { return options_.running_mean; }
  Parameter running_var() const { return options_.running_var; }

  /// What it passes to its op.
  const BatchNormOptions& options() const { return options_; }

  void visit(Visitor& visitor) override;

 protected:
  TrackingNorm(const char* name, Index channels, const BatchNormOptions& options, bool affine,
               bool tracks);

 private:
  friend class BatchNorm;
  friend class BatchNormTools;
  friend class NormFusion;

  BatchNormOptions options_;
  Parameter batches_;
};

/// As BatchNormOptions, and what the layer keeps.
struct BatchNormLayerOptions {
  Layout layout = Layout::nchw;
  double eps = 1e-5;
  std::optional<double> momentum{};
  Convention convention = Convention::pytorch;
  Activation activation{};
  bool affine = true;
  bool track_running_stats = true;  ///< If false, eval mode uses the batch's statistics too.
  double gamma_offset = 0;
};

/// `batch_norm`.
class BatchNorm : public TrackingNorm {
 public:
  explicit BatchNorm(Index channels, const BatchNormLayerOptions& options = {});

  /// A frozen layer uses its running statistics even in training, and its weight and bias are not
  /// trainable; that holds for its copies too. Throws if it tracks none.
  void freeze(bool frozen = true);
  bool is_frozen() const;

  Tensor forward(const Tensor& x) const override;

  using Layer::operator();
  /// As in `norm(x, {.residual = shortcut})`.
  Tensor operator()(const Tensor& x, const NormInputs& inputs) const;

 private:
  friend class BatchNormTools;
  friend class NormFusion;
  Tensor apply(const Tensor& x, const NormEpilogue& epilogue) const;

  enum class Folded { no, into_conv, into_linear };

  Folded folded_ = Folded::no;
  std::shared_ptr<struct PooledStatistics> pooled_;
};

/// As for BatchNorm, but with no running statistics by default.
struct InstanceNormLayerOptions {
  Layout layout = Layout::nchw;
  double eps = 1e-5;
  std::optional<double> momentum{};
  Convention convention = Convention::pytorch;
  Activation activation{};
  bool affine = true;
  bool track_running_stats = false;
  double gamma_offset = 0;
};

/// `instance_norm`.
class InstanceNorm : public TrackingNorm {
 public:
  explicit InstanceNorm(Index channels, const InstanceNormLayerOptions& options = {});
  Tensor forward(const Tensor& x) const override;

  using Layer::operator();
  /// With a residual or lengths.
  Tensor operator()(const Tensor& x, const NormInputs& inputs) const;

 private:
  friend class NormFusion;
  Tensor apply(const Tensor& x, const NormEpilogue& epilogue) const;
};

/// As GroupNormOptions, and whether there are a weight and a bias.
struct GroupNormLayerOptions {
  Layout layout = Layout::nchw;
  double eps = 1e-5;
  Activation activation{};
  bool affine = true;
  double gamma_offset = 0;
};

/// `group_norm`.
class GroupNorm : public AffineNorm {
 public:
  /// Throws unless the groups divide the channels.
  GroupNorm(Index groups, Index channels, const GroupNormLayerOptions& options = {});
  Tensor forward(const Tensor& x) const override;

  using Layer::operator();
  /// With a residual or lengths.
  Tensor operator()(const Tensor& x, const NormInputs& inputs) const;

 private:
  friend class NormFusion;
  Tensor apply(const Tensor& x, const NormEpilogue& epilogue) const;

  Index groups_;
  GroupNormOptions options_;
};

/// As LayerNormOptions, and what the layer learns.
struct LayerNormLayerOptions {
  double eps = 1e-5;
  Activation activation{};
  bool affine = true;
  bool bias = true;
  double gamma_offset = 0;
};

/// `layer_norm` over the last axes, which must have `shape`.
class LayerNorm : public AffineNorm {
 public:
  explicit LayerNorm(const Shape& shape, const LayerNormLayerOptions& options = {});
  Tensor forward(const Tensor& x) const override;

  using Layer::operator();
  /// `add_layer_norm`, as in `auto [y, sum] = norm(x, residual)`.
  AddNormResult operator()(const Tensor& x, const Tensor& residual) const;

 private:
  friend class NormFusion;
  Tensor apply(const Tensor& x, const NormEpilogue& epilogue) const;

  LayerNormOptions options_;
};

/// As for LayerNorm, but with no bias by default.
struct RMSNormLayerOptions {
  double eps = 1e-5;
  Activation activation{};
  bool affine = true;
  bool bias = false;
  double gamma_offset = 0;
};

/// `rms_norm` over the last axes, which must have `shape`.
class RMSNorm : public AffineNorm {
 public:
  explicit RMSNorm(const Shape& shape, const RMSNormLayerOptions& options = {});
  Tensor forward(const Tensor& x) const override;

  using Layer::operator();
  /// `add_rms_norm`.
  AddNormResult operator()(const Tensor& x, const Tensor& residual) const;

 private:
  friend class NormFusion;
  Tensor apply(const Tensor& x, const NormEpilogue& epilogue) const;

  RMSNormOptions options_;
};

/// The settings of an AdaptiveLayerNorm.
struct AdaptiveLayerNormOptions {
  double eps = 1e-5;
  bool rms = false;  ///< If true, the norm is `rms_norm`.
};

/// adaLN: `layer_norm` over the last axis, scaled by 1 + gamma and shifted by beta, where gamma and
/// beta are the two halves of linear(silu(condition)). They start at 0.
class AdaptiveLayerNorm : public Module {
 public:
  AdaptiveLayerNorm(Index width, Index condition_width,
                    const AdaptiveLayerNormOptions& options = {});

  /// x is [N, ..., width], and the condition [N, condition_width].
  Tensor operator()(const Tensor& x, const Tensor& condition) const;

  void visit(Visitor& visitor) override;

  Linear linear;

 private:
  AdaptiveLayerNormOptions options_;
};

/// `scale_shift`.
class ScaleShift : public AffineNorm {
 public:
  /// Throws if the options hold a residual or lengths, which go with each call.
  explicit ScaleShift(Index channels, const ScaleShiftOptions& options = {});
  Tensor forward(const Tensor& x) const override;

  using Layer::operator();
  /// With a residual or lengths.
  Tensor operator()(const Tensor& x, const NormInputs& inputs) const;

 private:
  friend class NormFusion;
  Tensor apply(const Tensor& x, const NormEpilogue& epilogue) const;

  ScaleShiftOptions options_;
};

/// `lrn`. It has no parameters.
class LocalResponseNorm : public Layer {
 public:
  explicit LocalResponseNorm(Index size, const LrnOptions& options = {})
      : size_{size}, options_{options} {}
  Tensor forward(const Tensor& x) const override;

 private:
  Index size_;
  LrnOptions options_;
};

/// `lp_normalize`. It has no parameters.
class LpNormalize : public Layer {
 public:
  explicit LpNormalize(const LpNormalizeOptions& options = {}) : options_{options} {}
  Tensor forward(const Tensor& x) const override { return lp_normalize(x, options_); }

 private:
  LpNormalizeOptions options_;
};

}  // namespace tare
