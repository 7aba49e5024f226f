#include "slices.hpp"

#include <algorithm>
#include <tare/shaping.hpp>

#include "autograd/region.hpp"
#include "autograd/rules.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

Attributes attributes_of_cuts(const Cuts& cuts) {
  Axes axes;
  for (const raw::Slice& part : cuts.slices) axes.push_back(part.axis);
  return {{"axes", axes}, {"begin", cuts.begins}, {"end", cuts.ends}, {"step", cuts.steps}};
}

// Zeros of `shape`, with dy where the part was.
Tensor place_cuts(const Tensor& dy, const Cuts& cuts, const Shape& shape) {
  const auto rule = [cuts](const Backward& b) { return Tensors{take_cuts(b.dy(), cuts)}; };
  return record("slice_backward", raw::place_slices(shape, cuts.slices, dy.value()), {dy}, rule,
                {.saves = Saves::nothing});
}

}  // namespace

void Cuts::add(std::string_view op, const Shape& shape, int axis, Index begin, Index end,
               Index step) {
  if (step == 0) fail("{}: the step along axis {} of shape {} is 0", op, axis, shape);
  const Index size = shape[axis];
  const Index least = step > 0 ? 0 : -1;
  const auto inside = [&](Index at) {
    return std::clamp(at < 0 ? at + size : at, least, least + size);
  };
  const Index stride = std::clamp(step, -size - 1, size + 1);
  const Index length = step > 0 ? inside(end) - inside(begin) : inside(begin) - inside(end);
  const Index count = length > 0 ? (length - 1) / std::abs(stride) + 1 : 0;
  slices.push_back({axis, inside(begin), count, stride});
  if (step < 0 && count == 0) begin = end = 0;  // ONNX clamps the ends otherwise, and may find one
  begins.push_back(begin);
  ends.push_back(end);
  steps.push_back(step);
}

Tensor take_cuts(const Tensor& x, const Cuts& cuts) {
  if (cuts.slices.empty()) return x;
  Array part = raw::read_slices(x.value(), cuts.slices);
  if (!needs_record(x)) return part;
  const auto rule = [cuts](const Backward& b) {
    return Tensors{region_gradient(
        b, 0, [&] { return place_cuts(b.dy(), cuts, b.input_shape(0)); },
        [&](Array& total, const Array& dy) { raw::add_to_slices(total, cuts.slices, dy); })};
  };
  if (cuts.slices.size() > 1) {
    return record("index", std::move(part), {x}, rule,
                  {.attributes = attributes_of_cuts(cuts), .saves = Saves::nothing});
  }
  return record("slice", std::move(part), {x}, rule,
                {.attributes = {{"axis", Index{cuts.slices[0].axis}},
                                {"begin", cuts.begins[0]},
                                {"end", cuts.ends[0]},
                                {"step", cuts.steps[0]}},
                 .saves = Saves::nothing});
}

Tensor put_cuts(const Tensor& x, const Cuts& cuts, const Tensor& values) {
  Array y = raw::unshared(x.value());
  raw::write_slices(y, cuts.slices, values.value());
  const auto rule = [cuts](const Backward& b) {
    return wanted(
        b, [&] { return put_cuts(b.dy(), cuts, zeros(b.input_shape(1), b.dy().dtype())); },
        [&] { return take_cuts(b.dy(), cuts); });
  };
  return record("index_put", std::move(y), {x, values}, rule,
                {.attributes = attributes_of_cuts(cuts), .saves = Saves::nothing});
}

Tensor slice(const Tensor& x, int axis, Index begin, Index end, Index step) {
  require_defined("slice", x.value());
  Cuts cuts;
  cuts.add("slice", x.shape(), resolve_axis("slice", axis, x.shape()), begin, end, step);
  return take_cuts(x, cuts);
}

}  // namespace tare
