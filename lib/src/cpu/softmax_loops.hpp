#pragma once

#include <tare/dtype.hpp>

#include "lines.hpp"

namespace tare::raw {

/// What both passes of a cross-entropy read. The classes lie along the lines.
struct LabelledLines {
  Lines lines;
  DType dtype;
  const void* logits;
  const Index* labels;
  Index ignored;
  const void*
      weight;         ///< Of each class. Null, which is allowed without smoothing, stands for ones.
  double weight_sum;  ///< Read only with smoothing.
  double smoothing;
};

/// For f32 and f64. No size of the lines is 0. Each takes the lines `begin` to `end - 1`.
struct SoftmaxLoops {
  void (*softmax)(const Lines&, Index begin, Index end, bool logarithm, DType, const void* x,
                  void* y);
  void (*softmax_gradient)(const Lines&, Index begin, Index end, bool logarithm, DType,
                           const void* y, const void* dy, void* dx);

  /// Gives each line's loss and its label's weight, and the pair (largest, total) of its softmax.
  void (*cross_entropy)(const LabelledLines&, Index begin, Index end, double* losses,
                        double* weights, double* normalizers);

  /// The gradient of a line's loss is dy[line * dy_stride] / divisor, or 0 if the divisor is.
  void (*cross_entropy_gradient)(const LabelledLines&, Index begin, Index end,
                                 const double* normalizers, const void* dy, Index dy_stride,
                                 double divisor, void* dx);

  /// The same two for a target of each class. A line's normalizers end with the sum of its targets.
  void (*soft_cross_entropy)(const Lines&, Index begin, Index end, DType, const void* x,
                             const void* targets, void* losses, double* normalizers);
  void (*soft_cross_entropy_gradient)(const Lines&, Index begin, Index end, DType, const void* x,
                                      const void* targets, const double* normalizers,
                                      const void* dy, void* dx);
};

}  // namespace tare::raw
