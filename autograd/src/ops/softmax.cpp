#include "lib/softmax.hpp"

#include <tare/arithmetic.hpp>
#include <tare/reductions.hpp>

#include "autograd/rules.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

Tensor total_along(const Tensor& x, int axis) { return sum(x, {axis}, {.keepdim = true}); }

// dx = y * (dy - Σ dy * y).
Tensor softmax_backward(const Tensor& y, const Tensor& dy, int axis) {
  const auto rule = [axis](const Backward& b) {
    const Tensor& p = b.input(0);
    const Tensor& given = b.input(1);
    const auto dp = [&] {
      return b.dy() * (given - total_along(given * p, axis)) -
             given * total_along(b.dy() * p, axis);
    };
    return wanted(b, dp, [&] { return softmax_backward(p, b.dy(), axis); });
  };
  return record("softmax_backward", raw::softmax_gradient(y.value(), dy.value(), axis, false),
                {y, dy}, rule, {.attributes = {{"axis", Index{axis}}}, .saves = Saves::inputs});
}

// dx = dy - exp(y) * Σ dy.
Tensor log_softmax_backward(const Tensor& y, const Tensor& dy, int axis) {
  const auto rule = [axis](const Backward& b) {
    const Tensor weighted = b.dy() * exp(b.input(0));
    return wanted(
        b, [&] { return weighted * -total_along(b.input(1), axis); },
        [&] { return b.dy() - total_along(weighted, axis); });
  };
  return record("log_softmax_backward", raw::softmax_gradient(y.value(), dy.value(), axis, true),
                {y, dy}, rule, {.attributes = {{"axis", Index{axis}}}, .saves = Saves::inputs});
}

// The rule reads the output, so that is kept in the work dtype.
Tensor record_softmax(std::string_view op, const Tensor& x, int axis, bool logarithm) {
  require_floating(op, x.value());
  const int along = resolve_axis(op, axis, x.shape());
  const auto rule = [along, logarithm](const Backward& b) {
    return Tensors{
        (logarithm ? log_softmax_backward : softmax_backward)(b.output(), b.dy(), along)};
  };
  const auto recorded = [&](const Tensor& wide) {
    return record(op, raw::softmax(wide.value(), along, logarithm), {wide}, rule,
                  {.attributes = {{"axis", Index{axis}}}, .saves = Saves::output});
  };
  return in_work_dtype(recorded, x);
}

}  // namespace

Tensor softmax(const Tensor& x, int axis) { return record_softmax("softmax", x, axis, false); }

Tensor log_softmax(const Tensor& x, int axis) {
  return record_softmax("log_softmax", x, axis, true);
}

}  // namespace tare
