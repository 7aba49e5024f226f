#pragma once

#include "kernels/lp_norm.hpp"

namespace tare::kernels {

inline constexpr Index most_lp_sets = 256;

struct LpLoops {
  /// Takes `count` neighbouring sets from the element `start` on: rows if `inner` is 1, and
  /// otherwise columns.
  void (*pass)(const LpNorm&, Index start, Index count);
};

}  // namespace tare::kernels
