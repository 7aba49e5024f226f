#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

namespace tare::kernels {

/// One pass of `lp_normalize` along the middle axis of an x of [outer, length, inner].
struct LpPass {
  DType dtype;
  Index outer;
  Index length;
  Index inner;
  double p;
  double eps;

  const void* x;
  const void* dy;  ///< Null in the forward pass.
  void* result;    ///< y or dx
};

inline constexpr Index most_lp_sets = 256;

struct LpLoops {
  /// Takes `count` neighbouring sets from the element `start` on: rows if `inner` is 1, and
  /// otherwise columns.
  void (*pass)(const LpPass&, Index start, Index count);
};

}  // namespace tare::kernels
