#include "remap.hpp"

namespace tare {

Tensor record_remap(const std::string& op, const Tensor& x, std::vector<raw::AxisMap> maps,
                    Attributes attributes) {
  Array y = x.value();
  for (const raw::AxisMap& map : maps) y = raw::remap(y, map);
  auto rule = [op, maps = std::move(maps)](const Backward& b) {
    std::vector<raw::AxisMap> transposes;
    for (auto map = maps.rbegin(); map != maps.rend(); ++map)
      transposes.push_back(map->transposed());
    return Tensors{record_remap(op + "_backward", b.dy(), std::move(transposes))};
  };
  return record(op, std::move(y), {x}, std::move(rule),
                {.attributes = std::move(attributes), .saves = Saves::nothing});
}

}  // namespace tare
