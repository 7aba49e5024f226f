// Algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization. Where they leave a choice,
// this makes PyTorch's, so that the iterates agree.
#include "line_search.hpp"

#include <algorithm>
#include <utility>

namespace tare {
namespace {

constexpr double sufficient_decrease = 1e-4;  // c1
constexpr double sufficient_flatness = 0.9;   // c2

// The minimum of the cubic through two points (their equation 3.59), held to [least, most]. If
// there is none, the middle of that.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double least, double most) {
  const double d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t);
  const double d2 = std::copysign(std::sqrt(d1 * d1 - a.slope * b.slope), b.t - a.t);
  const double t = b.t - (b.t - a.t) * ((b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2));
  return std::isnan(t) ? (least + most) / 2 : std::clamp(t, least, most);
}

class WolfeSearch {
 public:
  WolfeSearch(const std::function<LinePoint(double)>& evaluate, const LinePoint& start,
              LineLimits limits)
      : evaluate_{evaluate}, start_{start}, limits_{limits} {}

  // Takes longer steps until an interval must hold an acceptable point.
  LinePoint bracket(double t) {
    LinePoint previous = start_;
    LinePoint point = evaluate_(t);
    for (; trials_ < limits_.trials; ++trials_) {
      if (!has_decreased(point) || (trials_ > 1 && point.loss >= previous.loss))
        return zoom(previous, point);
      if (is_flat(point)) return point;
      if (point.slope >= 0) return zoom(previous, point);
      t = cubic_minimum(previous, point, t + (t - previous.t) / 100, 10 * t);
      previous = std::exchange(point, evaluate_(t));
    }
    return !point.is_finite() ? previous : point.loss < start_.loss ? point : start_;
  }

 private:
  bool has_decreased(const LinePoint& point) const {
    return point.loss <= start_.loss + sufficient_decrease * point.t * start_.slope;
  }
  bool is_flat(const LinePoint& point) const {
    return std::abs(point.slope) <= -sufficient_flatness * start_.slope;
  }

  // Narrows the interval, of which `low` is the end with the lower loss.
  LinePoint zoom(LinePoint low, LinePoint high) {
    for (;; ++trials_) {
      if (high.loss < low.loss) std::swap(low, high);
      if (trials_ >= limits_.trials || std::abs(high.t - low.t) < limits_.width) return low;
      LinePoint point = evaluate_(between(low, high));
      if (!has_decreased(point) || point.loss >= low.loss) {
        high = std::move(point);
        continue;
      }
      if (is_flat(point)) return point;
      if (point.slope * (high.t - low.t) >= 0) high = low;
      low = std::move(point);
    }
  }

  // A trial in the outer tenths may hardly narrow the interval, so no two in a row lie there.
  double between(const LinePoint& low, const LinePoint& high) {
    if (!high.is_finite()) return (low.t + high.t) / 2;
    const auto [least, most] = std::minmax(low.t, high.t);
    const double t = cubic_minimum(low, high, least, most);
    const double margin = (most - least) / 10;
    const double inner = std::clamp(t, least + margin, most - margin);
    was_near_an_end_ = t != inner && !was_near_an_end_ && t > least && t < most;
    return was_near_an_end_ ? t : inner;
  }

  const std::function<LinePoint(double)>& evaluate_;
  const LinePoint& start_;
  LineLimits limits_;
  Index trials_ = 0;
  bool was_near_an_end_ = false;
};

}  // namespace

LinePoint strong_wolfe_search(const std::function<LinePoint(double)>& evaluate,
                              const LinePoint& start, double t, LineLimits limits) {
  return WolfeSearch{evaluate, start, limits}.bracket(t);
}

}  // namespace tare
