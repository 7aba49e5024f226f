#include "remap.hpp"

namespace tare {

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
