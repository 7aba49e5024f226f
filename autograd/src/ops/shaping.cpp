#include <fmt/ranges.h>

#include <algorithm>
#include <tare/shaping.hpp>

#include "autograd/casting.hpp"
#include "autograd/region.hpp"
#include "autograd/rules.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/reductions.hpp"

namespace tare {
namespace {

Tensor take_slice(const Tensor& x, const raw::Slice& part);

// Zeros of `shape`, with dy where the slice was.
Tensor place_slice(const Tensor& dy, const raw::Slice& part, const Shape& shape) {
  Array whole = Array::full(shape, 0, dy.dtype());
  raw::write_slice(whole, part, dy.value());
  const auto rule = [part](const Backward& b) { return Tensors{take_slice(b.dy(), part)}; };
  return record("slice_backward", std::move(whole), {dy}, rule, {.saves = Saves::nothing});
}

Tensor take_slice(const Tensor& x, const raw::Slice& part) {
  const auto rule = [part](const Backward& b) {
    return Tensors{region_gradient(
        b, 0, [&] { return place_slice(b.dy(), part, b.input_shape(0)); },
        [&](Array& total, const Array& dy) { raw::add_to_slice(total, part, dy); })};
  };
  return record("slice", raw::read_slice(x.value(), part), {x}, rule,
                {.attributes = {{"axis", Index{part.axis}},
                                {"begin", part.begin},
                                {"end", part.begin + part.count * part.step},
                                {"step", part.step}},
                 .saves = Saves::nothing});
}

}  // namespace

Tensors reshape_rule(const Backward& b) { return {b.dy().reshape(b.input_shape(0))}; }

Tensor Tensor::reshape(const Shape& shape) const {
  Array value = value_.reshape(shape);
  if (value.shape() == value_.shape()) return *this;
  if (!needs_record(*this)) return value;
  return record("reshape", std::move(value), {*this}, reshape_rule,
                {.attributes = {{"shape", shape}}, .saves = Saves::nothing});
}

Tensor Tensor::to(DType dtype) const {
  if (defined() && dtype == value_.dtype()) return *this;
  const auto rule = [](const Backward& b) { return Tensors{b.dy().to(b.input_dtype(0))}; };
  return record("to", value_.to(dtype), {*this}, rule,
                {.attributes = {attribute("dtype", name_of(dtype))}, .saves = Saves::nothing});
}

Tensor permute(const Tensor& x, const Axes& order) {
  const auto rule = [order](const Backward& b) {
    Axes inverse = order;
    for (int axis = 0; axis < order.rank(); ++axis) inverse[static_cast<int>(order[axis])] = axis;
    return Tensors{permute(b.dy(), inverse)};
  };
  return record("permute", raw::permute(x.value(), order), {x}, rule,
                {.attributes = {{"axes", order}}, .saves = Saves::nothing});
}

Tensor transpose(const Tensor& x, int first, int second) {
  Axes order;
  for (int axis = 0; axis < x.rank(); ++axis) order.push_back(axis);
  std::swap(order[resolve_axis("transpose", first, x.shape())],
            order[resolve_axis("transpose", second, x.shape())]);
  return permute(x, order);
}

Tensor change_layout(const Tensor& x, Layout from, Layout to) {
  return from == to || x.rank() < 3 ? x : permute(x, raw::layout_order(x.rank(), from, to));
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (x.defined() && x.shape() == shape) return x;
  const auto rule = [](const Backward& b) { return Tensors{sum_to(b.dy(), b.input_shape(0))}; };
  return record("broadcast_to", raw::broadcast_to(x.value(), shape), {x}, rule,
                {.attributes = {{"shape", shape}}, .saves = Saves::nothing});
}

Tensor slice(const Tensor& x, int axis, Index begin, Index end, Index step) {
  require_defined("slice", x.value());
  axis = resolve_axis("slice", axis, x.shape());
  if (step < 1) fail("slice: the step must be positive, not {}", step);
  const Index size = x.shape()[axis];
  const auto inside = [size](Index at) {
    return std::clamp<Index>(at < 0 ? at + size : at, 0, size);
  };
  const Index length = inside(end) - inside(begin);
  return take_slice(
      x, {axis, inside(begin), length > 0 ? (length - 1) / step + 1 : 0, std::min(step, size + 1)});
}

Tensor concat(const Tensors& parts, int axis) {
  if (parts.empty()) fail("concat: there are no tensors to join");
  const Tensor& widest = *std::ranges::min_element(parts, {}, &Tensor::dtype);
  const auto agrees = [&](const Tensor& part) { return part.dtype() == widest.dtype(); };
  const auto fits = [&](const Tensor& part) {
    return agrees(part) || should_promote(widest, part);
  };
  if (!std::ranges::all_of(parts, agrees) && std::ranges::all_of(parts, fits)) {
    Tensors wide;
    for (const Tensor& part : parts) wide.push_back(part.to(widest.dtype()));
    return concat(wide, axis);
  }
  axis = resolve_axis("concat", axis, parts[0].shape());
  Shape shape = parts[0].shape();
  std::vector<raw::Slice> places;
  Index joined = 0;
  for (const Tensor& part : parts) {
    require_defined("concat", part.value(), "an input");
    require_same_dtype("concat", parts[0].value(), part.value());
    if (part.rank() == shape.rank()) shape[axis] = part.shape()[axis];
    if (part.shape() != shape) {
      fail("concat: shapes {} and {} differ outside axis {}", parts[0].shape(), part.shape(), axis);
    }
    places.push_back({axis, joined, shape[axis], 1});
    joined += shape[axis];
  }
  shape[axis] = joined;
  Array whole = Array::uninitialized(shape, parts[0].dtype());
  for (std::size_t i = 0; i < parts.size(); ++i)
    raw::write_slice(whole, places[i], parts[i].value());

  const auto rule = [places](const Backward& b) {
    Tensors gradients(places.size());
    for (int i = 0; i < std::ssize(places); ++i) {
      if (b.needs(i)) gradients[i] = take_slice(b.dy(), places[i]);
    }
    return gradients;
  };
  return record("concat", std::move(whole), parts, rule,
                {.attributes = {{"axis", Index{axis}}}, .saves = Saves::nothing});
}

Tensor stack(const Tensors& parts, int axis) {
  if (parts.empty()) fail("stack: there are no tensors to join");
  Tensors raised;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape())
      fail("stack: shapes {} and {} differ", parts[0].shape(), part.shape());
    raised.push_back(unsqueeze(part, axis));
  }
  return concat(raised, axis);
}

Tensors split_with_sizes(const Tensor& x, const std::vector<Index>& sizes, int axis) {
  axis = resolve_axis("split", axis, x.shape());
  std::vector<Array> values;
  Index left = x.shape()[axis];
  for (const Index size : sizes) {
    if (size < 0 || size > left) break;
    values.push_back(raw::read_slice(x.value(), {axis, x.shape()[axis] - left, size, 1}));
    left -= size;
  }
  if (left != 0 || values.size() != sizes.size())
    fail("split: sizes [{}] do not add up to axis {} of shape {}", fmt::join(sizes, ", "), axis,
         x.shape());
  const auto rule = [axis, count = static_cast<int>(sizes.size())](const Backward& b) {
    Tensors dy;
    for (int i = 0; i < count; ++i) dy.push_back(b.dy(i));
    return Tensors{concat(dy, axis)};
  };
  return record("split", values, {x}, rule,
                {.attributes = {{"axis", Index{axis}}}, .saves = Saves::nothing});
}

Tensors split(const Tensor& x, Index size, int axis) {
  if (size < 1) fail("split: the size must be positive, not {}", size);
  const Index length = x.shape()[resolve_axis("split", axis, x.shape())];
  std::vector<Index> sizes(static_cast<std::size_t>(length / size), size);
  if (length % size != 0 || length == 0) sizes.push_back(length % size);
  return split_with_sizes(x, sizes, axis);
}

Tensor unsqueeze(const Tensor& x, int axis) {
  if (axis < -x.rank() - 1 || axis > x.rank())
    fail("unsqueeze: axis {} is out of range for shape {}", axis, x.shape());
  std::vector<Index> sizes{x.shape().begin(), x.shape().end()};
  sizes.insert(axis < 0 ? sizes.end() + (axis + 1) : sizes.begin() + axis, 1);
  return x.reshape(sizes);
}

Tensor squeeze(const Tensor& x, int axis) {
  if (x.shape()[resolve_axis("squeeze", axis, x.shape())] != 1)
    fail("squeeze: axis {} of shape {} is not of size 1", axis, x.shape());
  return x.reshape(raw::reduced_shape("squeeze", x.shape(), {axis}, false));
}

}  // namespace tare
