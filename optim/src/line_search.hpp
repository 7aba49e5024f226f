#pragma once

#include <cmath>
#include <functional>
#include <tare/array.hpp>

namespace tare {

/// The loss at a step `t` along a line. Where it or its gradient is not finite, it is infinity.
struct LinePoint {
  double t = 0;
  double loss = 0;
  double slope = 0;  ///< d loss / dt
  Array gradient{};

  bool is_finite() const { return std::isfinite(loss); }
};

struct LineLimits {
  Index trials;  ///< After the first.
  double width;  ///< An interval of t that is too small to search.
};

/// A point that meets the strong Wolfe conditions; or, at a limit, one that is no higher than
/// `start`, whose slope is negative. `t` is tried first.
LinePoint strong_wolfe_search(const std::function<LinePoint(double)>& evaluate,
                              const LinePoint& start, double t, LineLimits limits);

}  // namespace tare
