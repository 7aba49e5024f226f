#include <tare/linear_ops.hpp>

#include "autograd/rules.hpp"
#include "lib/fail.hpp"
#include "lib/window.hpp"

namespace tare {
namespace {

// Once the winners are known, max pooling picks elements, and its gradient puts them back.
Tensor route(const raw::Sliding& pool, const Array& winners, const Tensor& x, bool back) {
  const auto rule = [=](const Backward& b) { return Tensors{route(pool, winners, b.dy(), !back)}; };
  const auto move = back ? raw::scatter_winners : raw::gather_winners;
  return record("max_pool2d_backward", move(pool, winners, x.value()), {x}, rule,
                {.saves = Saves::nothing});
}

raw::Sliding plan_pooling(std::string_view op, const Tensor& x, Size2d size,
                          const Pool2dOptions& options) {
  require_floating(op, x.value());
  const raw::Sliding pool = raw::slide(op, x.shape(), options.layout,
                                       {size, options.stride.value_or(size), options.padding});
  if (2 * options.padding.height > size.height || 2 * options.padding.width > size.width) {
    fail("{}: padding {} is more than half of the window {}", op, options.padding, size);
  }
  // A place in the window is kept in a float.
  if (size.height * size.width > 1 << 24)
    fail("{}: the window {} has over 2^24 elements", op, size);
  return pool;
}

Attributes attributes_of(const raw::Sliding& pool) {
  return {attribute("layout", name_of(pool.layout)), attribute("size", pool.window.kernel),
          attribute("stride", pool.window.stride), attribute("padding", pool.window.padding)};
}

}  // namespace

Tensor max_pool2d(const Tensor& x, Size2d size, const Pool2dOptions& options) {
  const raw::Sliding pool = plan_pooling("max_pool2d", x, size, options);
  const raw::Pooled pooled = raw::max_pool2d(pool, x.value());
  const auto rule = [pool, winners = pooled.winners](const Backward& b) {
    return Tensors{route(pool, winners, b.dy(), true)};
  };
  return record("max_pool2d", pooled.values, {x}, rule,
                {.attributes = attributes_of(pool), .saves = Saves::nothing});
}

}  // namespace tare
