#include <algorithm>
#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/clipping.hpp>
#include <tare/logic.hpp>

#include "lib/elementwise.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"

namespace tare {

double clip_grad_norm(Gradients& gradients, double limit) {
  if (!(limit >= 0)) fail("clip_grad_norm: the limit must be 0 or more, not {}", limit);
  const auto norm_times = [&](double scale) {
    double squares = 0;
    for (const auto& entry : gradients)
      squares += raw::sum_of_squares(entry.gradient.value(), scale);
    return std::sqrt(squares);
  };
  double norm = norm_times(1);
  if (std::isinf(norm)) norm = norm_times(0x1p-600) * 0x1p600;  // only the squares may overflow
  const double factor = limit / (norm + 1e-6);                  // PyTorch's
  if (std::isfinite(norm) && factor < 1) gradients *= factor;
  return norm;
}

void clip_grad_value(Gradients& gradients, double limit) {
  if (!(limit >= 0)) fail("clip_grad_value: the limit must be 0 or more, not {}", limit);
  Gradients clipped;
  for (const auto& [name, parameter, gradient] : gradients) {
    if (!gradients.is_used(parameter)) {
      clipped.add_unused({name, parameter});
      continue;
    }
    clipped.add({name, parameter},
                where(abs(gradient) == INFINITY, gradient, clamp(gradient, -limit, limit)));
  }
  gradients = std::move(clipped);
}

bool all_finite(const Gradients& gradients) {
  return std::all_of(gradients.begin(), gradients.end(),
                     [](const auto& entry) { return raw::all_finite(entry.gradient.value()); });
}

}  // namespace tare
