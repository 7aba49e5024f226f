// The normalization ops: y = activation(gamma * (x - mean) * rstd + beta), and LRN.
// docs/normalization.md gives the definitions and the accuracy contract.
//
// x is f64, f32, f16 or bf16. gamma and beta are optional, and have x's dtype or f32. Every op
// throws, before it changes anything, if a shape, dtype or setting is wrong.
#pragma once

#include <optional>
#include <tare/layout.hpp>
#include <tare/norm_settings.hpp>
#include <tare/parameter.hpp>

namespace tare {

/// The statistics that a call measured, as f64 constants. They stay empty if it measured none.
struct NormStatistics {
  Tensor mean{};  ///< RMS norm has none.
  Tensor rstd{};  ///< 1 / sqrt(biased variance + eps)
};

/// The settings of batch and instance norm.
struct BatchNormOptions {
  Layout layout = Layout::nchw;
  double eps = 1e-5;
  bool training = true;  ///< If false, the running statistics are used, as constants.
  /// `pytorch`: the batch's weight, 0.1 by default, with the unbiased variance.
  /// `onnx`: the old value's weight, 0.9 by default, with the biased variance.
  std::optional<double> momentum{};
  Convention convention = Convention::pytorch;
  Activation activation{};
  Parameter running_mean{};  ///< [C]; both or neither. Training updates them.
  Parameter running_var{};
  NormStatistics* statistics = nullptr;  ///< Where to put them, if they are wanted.
  double gamma_offset = 0;               ///< The scale is this plus gamma. With no gamma it is 1.
  Tensor residual{};  ///< Of x's shape and dtype. It is added before the activation.
  /// i64 [N], for x with one axis of space. Positions from a sample's length on enter no statistic,
  /// whatever they hold; y and the gradients are 0 there.
  Tensor lengths{};
};

/// The same settings.
using InstanceNormOptions = BatchNormOptions;

/// Statistics for each channel, over the batch and space. x has 2 axes or more (1 with channels
/// last); gamma, beta and the statistics are [C]. Training needs more than one value for each
/// channel, and inference needs the running statistics.
Tensor batch_norm(const Tensor& x, const Tensor& gamma = {}, const Tensor& beta = {},
                  const BatchNormOptions& options = {});

/// Statistics [N, C] over space. x has 3 axes or more; gamma and beta are [C], [N, C] or one value.
/// Without running statistics, inference uses the input's own.
Tensor instance_norm(const Tensor& x, const Tensor& gamma = {}, const Tensor& beta = {},
                     const InstanceNormOptions& options = {});

/// The settings of group norm, as in BatchNormOptions.
struct GroupNormOptions {
  Layout layout = Layout::nchw;
  double eps = 1e-5;
  Activation activation{};
  NormStatistics* statistics = nullptr;
  double gamma_offset = 0;
  Tensor residual{};
  Tensor lengths{};
};

/// Statistics [N, groups] over space and a group's channels. x has 2 axes or more; gamma and beta
/// are [C] or [N, C].
Tensor group_norm(const Tensor& x, Index groups, const Tensor& gamma = {}, const Tensor& beta = {},
                  const GroupNormOptions& options = {});

/// The settings of layer and RMS norm.
struct LayerNormOptions {
  double eps = 1e-5;
  int axis = -1;  ///< The first of the axes that share statistics.
  Activation activation{};
  NormStatistics* statistics = nullptr;
  double gamma_offset = 0;  ///< The scale is this plus gamma: 1 in Gemma and adaLN.
};

/// The same settings.
using RMSNormOptions = LayerNormOptions;

/// Statistics over the axes from `axis` on, whose shape gamma and beta have. They may instead have
/// x's rank and broadcast to it, such as [N, 1, D] for an x of [N, T, D].
Tensor layer_norm(const Tensor& x, const Tensor& gamma = {}, const Tensor& beta = {},
                  const LayerNormOptions& options = {});

/// Layer norm with the mean taken as 0.
Tensor rms_norm(const Tensor& x, const Tensor& gamma = {}, const Tensor& beta = {},
                const RMSNormOptions& options = {});

/// The results of `add_layer_norm` and `add_rms_norm`. Both are differentiable.
struct AddNormResult {
  Tensor y;    ///< The norm of the sum.
  Tensor sum;  ///< x + residual, in their dtype.
};

/// `layer_norm` of x + residual, in one pass. The two have the same shape and dtype.
AddNormResult add_layer_norm(const Tensor& x, const Tensor& residual, const Tensor& gamma = {},
                             const Tensor& beta = {}, const LayerNormOptions& options = {});

/// The same for `rms_norm`.
AddNormResult add_rms_norm(const Tensor& x, const Tensor& residual, const Tensor& gamma = {},
                           const Tensor& beta = {}, const RMSNormOptions& options = {});

/// The settings of `scale_shift`, as in BatchNormOptions.
struct ScaleShiftOptions {
  Layout layout = Layout::nchw;
  Activation activation{};
  double gamma_offset = 0;
  Tensor residual{};
  Tensor lengths{};
};

/// activation(gamma * x + beta) with gamma and beta [C]: batch norm, folded for inference.
Tensor scale_shift(const Tensor& x, const Tensor& gamma = {}, const Tensor& beta = {},
                   const ScaleShiftOptions& options = {});

/// The settings of local response normalization.
struct LrnOptions {
  Layout layout = Layout::nchw;
  double alpha = 1e-4;
  double beta = 0.75;
  double bias = 1;
  Convention convention = Convention::onnx;
  Region region = Region::across;
};

/// Local response normalization: x * (bias + alpha / size * Σ x²)^-beta, over a window of `size`
/// channels. x has 2 axes or more; within a channel it has 4, and `size` is odd.
Tensor lrn(const Tensor& x, Index size, const LrnOptions& options = {});

/// The settings of `lp_normalize`.
struct LpNormalizeOptions {
  double p = 2;  ///< Finite, and at least 1.
  int axis = 1;
  double eps = 1e-12;
};

/// x / max(its p-norm along `axis`, eps), as PyTorch's `normalize`.
Tensor lp_normalize(const Tensor& x, const LpNormalizeOptions& options = {});

/// The settings of `mean_variance_normalize`.
struct MeanVarianceOptions {
  Axes axes{0, 2, 3};
  double eps = 1e-9;  ///< Added to the standard deviation, not to the variance.
};

/// (x - mean) / (std + eps) over `axes`, as ONNX's MeanVarianceNormalization.
Tensor mean_variance_normalize(const Tensor& x, const MeanVarianceOptions& options = {});

}  // namespace tare
