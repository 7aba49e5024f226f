// The losses, as PyTorch's. For f16 and bf16 inputs they work in f32, and give f32.
// Logits may be infinite: a term of weight 0 counts for nothing, and so does an ignored row.
#pragma once

#include <tare/layout.hpp>
#include <tare/tensor.hpp>

namespace tare {

/// What becomes of the loss of each element.
enum class Reduction { mean, sum, none };

/// The settings of `cross_entropy`.
struct CrossEntropyOptions {
  /// With `nhwc` the classes are the last axis, as in [N, T, classes].
  Layout layout = Layout::nchw;
  Tensor weight{};            ///< [classes]. The mean is then over the labels' weights.
  Index ignore_index = -100;  ///< A label that counts for nothing.
  double label_smoothing = 0;
  Reduction reduction = Reduction::mean;
};

/// -log(softmax(logits)) at each label, for logits [N, classes, ...] and integer labels [N, ...].
/// Floating labels of the logits' shape are class probabilities (soft labels), which weight the sum
/// over the classes and have a gradient. Their mean is over the rows, whatever the class weights.
/// Throws if the shapes disagree, a label is out of range, or soft labels have a class to ignore.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels,
                     const CrossEntropyOptions& options = {});

/// The share, from 0 to 1, of rows of logits [N, classes] whose largest is at the label. Throws
/// likewise.
double accuracy(const Tensor& logits, const Tensor& labels);

/// The settings of an element-wise loss.
struct LossOptions {
  Reduction reduction = Reduction::mean;
};

/// These throw unless the target has the input's shape: [N, 1] against [N] would broadcast wrongly.
Tensor mse_loss(const Tensor& x, const Tensor& target, const LossOptions& options = {});
Tensor l1_loss(const Tensor& x, const Tensor& target, const LossOptions& options = {});

/// The cross-entropy of sigmoid(logits) against probabilities, without overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const LossOptions& options = {});

/// The settings of `huber_loss`.
struct HuberOptions {
  double delta = 1;
  Reduction reduction = Reduction::mean;
};

/// Half the squared error up to `delta`, and linear beyond it.
Tensor huber_loss(const Tensor& x, const Tensor& target, const HuberOptions& options = {});

}  // namespace tare
