#include "lib/masks.hpp"

#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>
#include <tare/masks.hpp>
#include <tare/record.hpp>
#include <tare/shaping.hpp>
#include <tare/subscripts.hpp>

#include "autograd/trace.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"

namespace tare {
namespace {

Tensor triangle_of(const Tensor& x, Index offset, bool upper) {
  const std::string_view op = upper ? "triu" : "tril";
  if (x.rank() < 2) fail("{}: x is {}, but needs at least 2 axes", op, describe(x.value()));
  const auto rule = [=](const Backward& b) { return Tensors{triangle_of(b.dy(), offset, upper)}; };
  return record(op, raw::triangle(x.value(), offset, upper), {x}, rule,
                {.attributes = {{"offset", offset}}, .saves = Saves::nothing});
}

}  // namespace

Tensor isnan(const Tensor& x) {
  require_defined("isnan", x.value());
  return x != x;
}

Tensor isinf(const Tensor& x) {
  require_defined("isinf", x.value());
  return is_floating(x.dtype()) ? abs(stop_gradient(x)) == INFINITY : x != x;
}

Tensor isfinite(const Tensor& x) {
  require_defined("isfinite", x.value());
  return is_floating(x.dtype()) ? abs(stop_gradient(x)) < INFINITY : x == x;
}

Tensor nonzero(const Tensor& x) {
  constexpr std::string_view op = "nonzero";
  require_defined(op, x.value());
  const Tensor mask = x.to(DType::boolean);
  return record_constant(op, raw::nonzero(mask.value()), {mask});
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  require_defined("masked_select", x.value());
  if (!mask.defined() || mask.dtype() != DType::boolean)
    fail("masked_select: the mask is {}, not boolean", describe(mask.value()));
  const Shape shape = raw::broadcast_shapes("masked_select", x.shape(), mask.shape());
  return broadcast_to(x, shape)[broadcast_to(mask, shape)];
}

Tensor tril(const Tensor& x, Index offset) { return triangle_of(x, offset, false); }
Tensor triu(const Tensor& x, Index offset) { return triangle_of(x, offset, true); }

}  // namespace tare
