// Softmax and cross-entropy along an axis, with their gradients. All take f32 or f64.
#pragma once

#include <tare/array.hpp>

namespace tare::raw {

/// Softmax, or its logarithm, and dx from that result y.
Array softmax(const Array& x, int axis, bool logarithm);
Array softmax_gradient(const Array& y, const Array& dy, int axis, bool logarithm);

/// Logits that are not empty, with their classes along `axis`.
struct Labelled {
  const Array& logits;
  const Array& labels;  ///< i64, and in range or `ignored`.
  const Array& weight;  ///< Of each class, in the logits' dtype. It may be left out.
  int axis;
  Index ignored;
  double smoothing;
};

struct CrossEntropy {
  Array losses;       ///< In f64, with the labels' shape. An ignored label's is 0.
  Array normalizers;  ///< What the gradient needs of each softmax.
  double loss_sum = 0;
  double weight_sum = 0;  ///< Of the labels that are not ignored.
};

CrossEntropy cross_entropy(const Labelled& in);

/// The gradient of each loss is dy / divisor, or 0 if the divisor is. dy has one element, or one
/// for each label.
Array cross_entropy_gradient(const Labelled& in, const Array& normalizers, const Array& dy,
                             double divisor);

struct SoftCrossEntropy {
  Array losses;       ///< In the logits' dtype, and their shape without the axis.
  Array normalizers;  ///< What the gradient needs of each line.
};

/// -Σ targets * log_softmax(logits) along `axis`. The two are alike, and not empty.
SoftCrossEntropy soft_cross_entropy(const Array& logits, const Array& targets, int axis);

/// That of the logits. dy has one element for each loss.
Array soft_cross_entropy_gradient(const Array& logits, const Array& targets, int axis,
                                  const Array& normalizers, const Array& dy);

}  // namespace tare::raw
