// The order is a constant, and the values are gathered by it, which gives their derivatives.
#include "lib/ordering.hpp"

#include <optional>
#include <tare/indexing.hpp>
#include <tare/ordering.hpp>

#include "autograd/trace.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

// Without a count, all of them.
Tensor first_in_order(std::string_view op, const Tensor& x, int axis, std::optional<Index> given,
                      bool descending) {
  constexpr std::string_view recorded = "argsort";
  require_defined(op, x.value());
  axis = resolve_axis(op, axis, x.shape());
  const Index count = given.value_or(x.shape()[axis]);
  if (count < 0 || count > x.shape()[axis])
    fail("{}: k = {} is out of range for axis {} of shape {}", op, count, axis, x.shape());
  return record_constant(recorded, raw::argsort(x.value(), axis, count, descending), {x},
                         {{"axis", Index{axis}}, {"descending", descending}, {"count", count}});
}

}  // namespace

Tensor argsort(const Tensor& x, int axis, const SortOptions& options) {
  return first_in_order("argsort", x, axis, std::nullopt, options.descending);
}

SortResult sort(const Tensor& x, int axis, const SortOptions& options) {
  const Tensor indices = first_in_order("sort", x, axis, std::nullopt, options.descending);
  return {gather(x, axis, indices), indices};
}

SortResult topk(const Tensor& x, Index k, int axis, const TopkOptions& options) {
  const Tensor indices = first_in_order("topk", x, axis, k, options.largest);
  return {gather(x, axis, indices), indices};
}

}  // namespace tare
