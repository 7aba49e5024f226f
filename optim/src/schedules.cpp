#include <algorithm>
#include <cmath>
#include <numbers>
#include <tare/schedules.hpp>

#include "lib/fail.hpp"

namespace tare {
namespace {

double cosine(double from, double to, double progress) {
  return to + (from - to) * (1 + std::cos(std::numbers::pi * std::clamp(progress, 0.0, 1.0))) / 2;
}

}  // namespace

OneCycle::OneCycle(double peak, Index steps, const OneCycleOptions& options)
    : peak_{peak}, steps_{steps}, options_{options} {
  if (!(peak >= 0) || std::isinf(peak) || steps < 1) {
    fail("OneCycle: the peak {} must be finite and 0 or more, and the steps {} positive", peak,
         steps);
  }
  if (!(options.pct_start >= 0 && options.pct_start <= 1 && options.div_factor > 0 &&
        options.final_div_factor > 0)) {
    fail("OneCycle: pct_start {} must be from 0 to 1, and the factors {} and {} positive",
         options.pct_start, options.div_factor, options.final_div_factor);
  }
}

double OneCycle::operator()(Index step) const {
  const double first = peak_ / options_.div_factor;
  const double top = options_.pct_start * static_cast<double>(steps_) - 1;
  const auto last = static_cast<double>(steps_ - 1);
  const double now = std::clamp(static_cast<double>(step), 0.0, last);
  if (now == top) return peak_;
  if (now < top) return cosine(first, peak_, now / top);
  return cosine(peak_, first / options_.final_div_factor, (now - top) / (last - top));
}

}  // namespace tare
