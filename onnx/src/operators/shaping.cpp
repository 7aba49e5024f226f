// Operators that make constants, and that move elements.
#include <algorithm>
#include <cmath>
#include <tare/masks.hpp>
#include <tare/shaping.hpp>
#include <tare/subscripts.hpp>

#include "lib/fail.hpp"
#include "onnx/operators.hpp"

namespace tare::onnx {
namespace {

Integers first_integers(Index count) { return arange(count).to_vector<Index>(); }

Tensor constant_of(const Call& call) {
  if (call.node.attributes.size() != 1) fail("it has {} values", call.node.attributes.size());
  if (const auto* const value = call.find<Array>("value")) return call.precision.of(*value);
  if (const auto* const value = call.find<Index>("value_int")) return scalar(*value);
  if (const auto* const values = call.find<Integers>("value_ints")) return tensor(*values);
  const auto* const values = call.find<Floats>("value_floats");
  const Tensor wide = values != nullptr ? tensor(*values) : scalar(call.number("value_float", 0));
  return wide.value().to(call.precision.of(DType::f32));
}

Tensor constant_of_shape(const Call& call) {
  const auto* const given = call.find<Array>("value");
  const Tensor value = call.precision.of(given != nullptr ? *given : zeros({}).value());
  if (value.size() != 1) fail("its value is {}, not one element", describe(value.value()));
  return broadcast_to(value.reshape({}), checked_shape(call.integers_in(0)));
}

Tensor stepped_range(const Call& call) {
  const double start = call.number("start", 0, 0);
  const double limit = call.number("limit", 1, 0);
  const double delta = call.number("delta", 2, 0);
  const double count = std::max(std::ceil((limit - start) / delta), 0.0);
  const DType dtype = call[0].dtype();
  if (delta == 0 || !(count <= most_elements) ||
      (dtype == DType::i64 && !(std::abs(start) < 0x1p53 && std::abs(limit) < 0x1p53)))
    fail("from {} to {} by {} is past the limit of 2^30 steps, or of 2^53", start, limit, delta);
  const double end = count > 0 ? limit : start;
  if (dtype != DType::i64) return arange(start, end, delta, dtype);
  return arange(static_cast<Index>(start), static_cast<Index>(end),
                call[2].to_vector<Index>().at(0));
}

Tensor eye_like(const Call& call) {
  const Shape& shape = call[0].shape();
  if (shape.rank() != 2) fail("the input {} must be a matrix", shape);
  const std::optional<DType> named = dtype_of_type(call.integer("dtype"));
  const DType dtype = named ? call.precision.of(*named) : call[0].dtype();
  const Index k = call.integer("k");
  return k == 0 ? eye(shape[0], shape[1], dtype) : triu(tril(ones(shape, dtype), k), k);
}

Tensor shape_of(const Call& call) {
  const Shape& shape = call[0].shape();
  const auto place = [&](std::string_view name, Index otherwise) {
    const Index given = call.integer(name, otherwise);
    return std::clamp<Index>(given < 0 ? given + shape.rank() : given, 0, shape.rank());
  };
  const Index start = place("start", 0);
  return tensor(std::span{shape.begin() + start,
                          shape.begin() + std::max(start, place("end", shape.rank()))});
}

Tensor reshaped(const Call& call) {
  Integers sizes = call.integers_in(1);
  if (std::ssize(sizes) > Shape::max_rank) checked_shape(sizes);
  for (int axis = 0; axis < std::ssize(sizes) && !call.flag("allowzero"); ++axis) {
    if (sizes[axis] == 0) sizes[axis] = call[0].shape()[axis_among(axis, call[0].rank())];
  }
  Tensor y = call[0].reshape(sizes);
  if (y.size() == 0) checked_shape(y.shape());  // no element holds its other sizes down
  return y;
}

Tensor flattened(const Call& call) {
  const Shape& shape = call[0].shape();
  const int axis = call.integer("axis", 1) == shape.rank() ? shape.rank() : call.axis(1);
  return call[0].reshape({shape.elements(0, axis), shape.elements(axis)});
}

Tensor transposed(const Call& call) {
  Integers reversed = first_integers(call[0].rank());
  std::reverse(reversed.begin(), reversed.end());
  return permute(call[0], axes_among(call.integers("perm", 1).value_or(reversed), call[0].rank()));
}

Tensor squeezed(const Call& call) {
  const Shape& shape = call[0].shape();
  const Axes axes = axes_among(call.integers("axes", 1).value_or(Integers{}), shape.rank());
  Shape kept;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes.rank() == 0 ? shape[axis] != 1 : std::count(axes.begin(), axes.end(), axis) == 0) {
      kept.push_back(shape[axis]);
    } else if (shape[axis] != 1) {
      fail("axis {} of shape {} is not of size 1", axis, shape);
    }
  }
  return call[0].reshape(kept);
}

Tensor unsqueezed(const Call& call) {
  const std::optional<Integers> given = call.integers("axes", 1);
  if (!given) fail("it has no axes");
  const Index rank = call[0].rank() + std::ssize(*given);
  const Axes axes = axes_among(*given, rank);
  Shape shape;
  const Index* next = call[0].shape().begin();
  for (int axis = 0; axis < rank; ++axis)
    shape.push_back(std::count(axes.begin(), axes.end(), axis) > 0 ? 1 : *next++);
  return call[0].reshape(shape);
}

Tensor joined(const Call& call) {
  const int axis = call.axis(0);
  Index size = 0;
  for (const Tensor& part : call.inputs) size += part.rank() > axis ? part.shape()[axis] : 0;
  require_room(call[0].shape(), axis, size);
  return concat(call.inputs, axis);
}

Tensors parts_of(const Call& call) {
  const int axis = call.axis(0);
  const Index size = call[0].shape()[axis];
  const Index count = std::ssize(call.node.outputs);
  std::optional<Integers> sizes = call.integers("split", 1);
  if (sizes && call.find<Index>("num_outputs") != nullptr)
    fail("it has both split and num_outputs");
  if (const Index parts = sizes ? std::ssize(*sizes) : call.integer("num_outputs", count);
      parts != count)
    fail("it makes {} parts for {} outputs", parts, count);
  if (!sizes) {
    if (call.opset < 18 && size % count != 0)
      fail("axis {} of shape {} does not divide into {} parts", axis, call[0].shape(), count);
    const Index each = (size + count - 1) / count;
    sizes.emplace();
    for (Index i = 0; i < count; ++i) sizes->push_back(std::clamp<Index>(size - i * each, 0, each));
  }
  return split_with_sizes(call[0], *sizes, axis);
}

// Its inputs are as `bypass_sequences` leaves them: a tensor, a position, and how it is split.
Tensor part_at(const Call& call) {
  const int axis = call.axis(0);
  const Index size = call[0].shape()[axis];
  const Integers position = call.integers_in(1);
  const Integers sizes = call[2].defined() ? call.integers_in(2) : Integers{1};
  const bool is_even = call[2].rank() == 0;
  if (position.size() != 1 || (is_even && sizes[0] < 1))
    fail("it needs one position, and parts of a positive size");
  const Index count = !is_even ? std::ssize(sizes) : size == 0 ? 0 : (size - 1) / sizes[0] + 1;
  if (position[0] < -count || position[0] >= count)
    fail("there is no part {} among {}", position[0], count);
  const Index at = position[0] < 0 ? position[0] + count : position[0];
  if (!is_even) return split_with_sizes(call[0], sizes, axis)[at];
  Tensor part = slice(call[0], axis, at * sizes[0], at * sizes[0] + std::min(sizes[0], size));
  return call[2].defined() || call.flag("keepdims", true) ? part : squeeze(part, axis);
}

Tensor sliced(const Call& call) {
  const std::optional<Integers> starts = call.integers("starts", 1);
  const std::optional<Integers> ends = call.integers("ends", 2);
  if (!starts || !ends) fail("it has no starts or no ends");
  const std::size_t count = starts->size();
  const Axes axes = axes_among(
      call.integers("axes", 3).value_or(first_integers(std::ssize(*starts))), call[0].rank());
  const Integers steps = call.integers("steps", 4).value_or(Integers(count, 1));
  if (ends->size() != count || steps.size() != count || axes.rank() != std::ssize(*starts)) {
    fail("it has {} starts, {} ends, {} axes and {} steps", count, ends->size(), axes.rank(),
         steps.size());
  }
  std::vector<Subscript> ranges(call[0].rank(), range());
  for (int i = 0; i < axes.rank(); ++i) {
    // Going backwards from before the first element, ONNX still takes that one.
    const bool is_before =
        steps[i] < 0 && (*starts)[i] < -call[0].shape()[static_cast<int>(axes[i])];
    ranges[axes[i]] = range(is_before ? 0 : (*starts)[i], (*ends)[i], steps[i]);
  }
  return call[0][ranges];
}

Tensor expanded(const Call& call) {
  return broadcast_to(call[0],
                      checked_broadcast(call[0].shape(), checked_shape(call.integers_in(1))));
}

Tensor tiled(const Call& call) {
  const Shape repeats = checked_shape(call.integers_in(1));
  Shape shape = call[0].shape();
  if (repeats.rank() != shape.rank()) fail("repeats {} do not fit shape {}", repeats, shape);
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] *= repeats[axis];
  checked_shape(shape);
  return repeat(call[0], repeats);
}

// Its inputs are as `inline_branches` leaves them: the condition, and each branch's results.
Tensors branch_taken(const Call& call) {
  const auto count = std::ssize(call.node.outputs);
  const auto first = call.inputs.begin() + 1 + (call[0].item() != 0 ? 0 : count);
  return {first, first + count};
}

}  // namespace

Operators shaping_operators() {
  using namespace takes;
  const AttributeSpec axis = integer("axis");
  const AttributeSpec value{"value", Array{}};
  const AttributeSpec value_floats{"value_floats", Floats{}};
  return {
      {"Concat", {1, any_number}, joined, {axis.required()}},
      {"Constant",
       {0},
       constant_of,
       {value, number("value_float"), value_floats, integer("value_int"), integers("value_ints")}},
      {"ConstantOfShape", {1}, constant_of_shape, {value}},
      {"Expand", {2}, expanded},
      {"EyeLike",
       {.first_setting = 0},
       eye_like,
       {integer("dtype", {1, 2, 6, 7, 9, 10, 11, 16}), integer("k")}},
      {"Flatten", {1}, flattened, {axis}},
      {"If", {3, any_number, any_number}, branch_taken},
      {"Range",
       {.least = 3, .first_setting = 0},
       stepped_range,
       {integer("stash_type", {1, 11}).from(27)}},
      {"Reshape", {2}, reshaped, {flag("allowzero")}},
      {"SequenceAt", {2, 3}, part_at, {axis, flag("keepdims")}},
      {"Shape", {.first_setting = 0}, shape_of, {integer("start"), integer("end")}},
      {"Size", {.first_setting = 0}, [](const Call& call) { return scalar(call[0].size()); }},
      {"Slice",
       {1, 5},
       sliced,
       {integers("starts").until(9), integers("ends").until(9), integers("axes").until(9)}},
      {"Split",
       {1, 2, any_number},
       parts_of,
       {axis, integers("split").until(12), integer("num_outputs").from(18)}},
      {"Squeeze", {1, 2}, squeezed, {integers("axes").until(12)}},
      {"Tile", {2}, tiled},
      {"Transpose", {1}, transposed, {integers("perm")}},
      {"Unsqueeze", {1, 2}, unsqueezed, {integers("axes").until(12)}},
  };
}

}  // namespace tare::onnx
