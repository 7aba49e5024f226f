#include "excerpt.hpp"

#include <algorithm>
#include <tare/tare.hpp>

namespace tare {
namespace {

// The axis of an input or output that runs along that axis of x, or is broadcast along it.
std::optional<int> axis_along(int axis, std::string_view name, const Tensor& value, int rank,
                              const Settings& settings) {
  if (!settings.has("layout") || is_like_x(name))
    return value.rank() == rank ? std::optional{axis} : std::nullopt;
  if (axis == 0) return name == "lengths" || value.rank() == 2 ? std::optional{0} : std::nullopt;
  return name == "lengths" ? std::nullopt : std::optional{value.rank() - 1};
}

}  // namespace

std::optional<Submission> excerpt_of(const Submission& given, const Judged& judged) {
  const Settings settings = given.settings();
  const Shape shape = given.inputs("x").shape();
  const auto reduced = given.op->reduced ? given.op->reduced(settings, shape) : std::nullopt;
  Submission excerpt = given;
  std::erase_if(excerpt.outputs, [&](const auto& output) {
    return !is_like_x(output.first) || output.second.size() != shape.elements();
  });
  const Tensor dy = given.inputs("dy");
  if (!reduced || reduced->axes.rank() == 0 || excerpt.outputs.empty() ||
      (dy.defined() && dy.shape() != shape))
    return std::nullopt;
  for (auto& [name, value] : excerpt.outputs) value = value.reshape(shape);
  const auto worst = std::find_if(judged.begin(), judged.end(), [&](const JudgedOutput& output) {
    return !output.passes() && excerpt.outputs.contains(output.name) &&
           output.element.rank() == shape.rank();
  });

  const bool differs_by_sample = given.inputs.contains("lengths") ||
                                 given.inputs("gamma").rank() > 1 ||
                                 given.inputs("beta").rank() > 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_reduced =
        reduced->view ? axis > 0
                      : std::any_of(reduced->axes.begin(), reduced->axes.end(), [&](Index own) {
                          return own == axis || own == axis - shape.rank();
                        });
    if (is_reduced) continue;
    const bool keeps_first = axis == 0 && differs_by_sample && shape[0] > 1;
    const Index place = worst == judged.end() ? 0 : worst->element[axis];
    const Index last = std::max<Index>(place, keeps_first ? 1 : 0);
    for (Named* tensors : {&excerpt.inputs, &excerpt.outputs}) {
      for (auto& [name, value] : *tensors) {
        const std::optional<int> own = axis_along(axis, name, value, shape.rank(), settings);
        if (own && *own >= 0 && value.shape()[*own] > 1)
          value = keeps_first ? slice(value, *own, 0, last + 1, last)
                              : slice(value, *own, last, last + 1);
      }
    }
  }
  return excerpt.inputs("x").shape() == shape ? std::nullopt : std::optional{excerpt};
}

}  // namespace tare
