#include "remap.hpp"

#include <algorithm>

#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/window.hpp"

namespace tare {

Shape resizable_space(std::string_view op, const Shape& x, Layout layout, const Shape& size) {
  constexpr Index longest_side = Index{1} << 24;
  const Shape space = raw::space_in(op, x, layout, size.rank());
  Shape largest = space;  // no result on the way is larger
  for (int i = 0; i < size.rank(); ++i) {
    largest[i] = std::max(space[i], size[i]);
    if (std::min(space[i], size[i]) < 1 || largest[i] > longest_side)
      fail("{}: sizes {} and {} are not from 1 to {}", op, space, size, longest_side);
  }
  require_valid(op,
                raw::shape_around(largest, layout, x[0], x[raw::channel_axis(layout, x.rank())]));
  return space;
}

Tensor record_remap(const std::string& op, const Tensor& x, std::vector<raw::AxisMap> maps,
                    Attributes attributes) {
  // Between two maps, 16-bit values stay in f32.
  const bool widens = maps.size() > 1 && size_of(x.dtype()) == 2;
  Array y = widens ? x.value().to(DType::f32) : x.value();
  for (const raw::AxisMap& map : maps) y = raw::remap(y, map);
  auto rule = [op, maps = std::move(maps)](const Backward& b) {
    std::vector<raw::AxisMap> transposes;
    for (auto map = maps.rbegin(); map != maps.rend(); ++map)
      transposes.push_back(map->transposed());
    return Tensors{record_remap(op + "_backward", b.dy(), std::move(transposes))};
  };
  return record(op, y.to(x.dtype()), {x}, std::move(rule),
                {.attributes = std::move(attributes), .saves = Saves::nothing});
}

}  // namespace tare
