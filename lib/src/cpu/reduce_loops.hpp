#pragma once

#include <tare/dtype.hpp>

#include "lines.hpp"

namespace tare::raw {

/// What is taken along a line. The last three are sums of terms about the line's centre c, and take
/// only f32 and f64.
enum class Fold {
  sum,
  product,
  max,
  min,
  squares,       ///< (x - c)²
  exponentials,  ///< exp(x - c), where c is the largest x
  ties           ///< 1 where x is c or NaN
};

/// No size of the lines is 0.
struct FoldInput {
  Fold fold;
  Lines lines;
  DType dtype;
  const void* x;
  const double* centres;  ///< One for each line.
};

struct ReduceLoops {
  /// results[line] = the fold, in f64, over `divisor`.
  void (*fold)(const FoldInput&, Index begin, Index end, double divisor, DType result_dtype,
               void* results);

  /// dx = term * dy[line] / totals[line], or over `divisor` if there are no totals. The term of
  /// `squares` is not squared.
  void (*spread)(const FoldInput&, Index begin, Index end, const void* dy, const double* totals,
                 double divisor, void* dx);

  /// y = centre + log(total).
  void (*add_logarithm)(const double* centres, const double* totals, Index count, DType, void* y);
};

}  // namespace tare::raw
