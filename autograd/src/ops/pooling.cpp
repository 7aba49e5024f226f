#include <tare/pooling.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "autograd/rules.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/window.hpp"
#include "remap.hpp"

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
  const raw::Sliding pool =
      raw::slide(op, x.shape(), options.layout,
                 {size, options.stride == Size2d{0} ? size : options.stride, options.padding});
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

Tensor max_pool(const raw::Sliding& pool, const Tensor& x) {
  const raw::Pooled pooled = raw::max_pool2d(pool, x.value());
  const auto rule = [pool, winners = pooled.winners](const Backward& b) {
    return Tensors{route(pool, winners, b.dy(), true)};
  };
  return record("max_pool2d", pooled.values, {x}, rule,
                {.attributes = attributes_of(pool), .saves = Saves::nothing});
}

// A mean over a rectangle is a mean down its columns, then along its row.
Tensor avg_pool(const raw::Sliding& pool, const Tensor& x) {
  std::vector<raw::AxisMap> maps;
  int axis = raw::height_axis(pool.layout);
  for (const auto side : {&Size2d::height, &Size2d::width}) {
    raw::AxisMap& map = maps.emplace_back(axis++, pool.input.*side);
    const Index size = pool.window.kernel.*side;
    for (Index i = 0; i < pool.output.*side; ++i, map.end_position()) {
      const Index first = i * pool.window.stride.*side - pool.window.padding.*side;
      for (Index j = std::max<Index>(first, 0); j < std::min(first + size, pool.input.*side); ++j)
        map.add(j, 1 / static_cast<double>(size));
    }
  }
  return record_remap("avg_pool2d", x, std::move(maps), attributes_of(pool));
}

Tensor on_sequences(std::string_view op, decltype(&max_pool) pooling, const Tensor& x, Index size,
                    const Pool1dOptions& options) {
  if (x.rank() != 3)
    fail("{}: the input must have 3 axes (input {}, layout {})", op, x.shape(), options.layout);
  const int height = raw::height_axis(options.layout);
  const Tensor images = unsqueeze(x, height);
  const Pool2dOptions flat{
      options.layout, Size2d{1, options.stride == 0 ? size : options.stride}, {0, options.padding}};
  return squeeze(pooling(plan_pooling(op, images, {1, size}, flat), images), height);
}

Axes space_of(std::string_view op, const Tensor& x, Layout layout) {
  if (x.rank() < 3)
    fail("{}: the input needs at least 3 axes (input {}, layout {})", op, x.shape(), layout);
  Axes axes;
  for (int axis = 2; axis < x.rank(); ++axis)
    axes.push_back(layout == Layout::nchw ? axis : axis - 1);
  return axes;
}

}  // namespace

Tensor max_pool2d(const Tensor& x, Size2d size, const Pool2dOptions& options) {
  return max_pool(plan_pooling("max_pool2d", x, size, options), x);
}
Tensor avg_pool2d(const Tensor& x, Size2d size, const Pool2dOptions& options) {
  return avg_pool(plan_pooling("avg_pool2d", x, size, options), x);
}
Tensor max_pool1d(const Tensor& x, Index size, const Pool1dOptions& options) {
  return on_sequences("max_pool1d", max_pool, x, size, options);
}
Tensor avg_pool1d(const Tensor& x, Index size, const Pool1dOptions& options) {
  return on_sequences("avg_pool1d", avg_pool, x, size, options);
}
Tensor global_avg_pool(const Tensor& x, const GlobalPoolOptions& options) {
  return mean(x, space_of("global_avg_pool", x, options.layout));
}
Tensor global_max_pool(const Tensor& x, const GlobalPoolOptions& options) {
  return max(x, space_of("global_max_pool", x, options.layout));
}

}  // namespace tare
