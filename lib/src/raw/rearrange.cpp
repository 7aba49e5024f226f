// Ops that move elements of any dtype without arithmetic.
#include <algorithm>
#include <cstring>
#include <utility>

#include "../cpu/copy_loops.hpp"
#include "lib/fail.hpp"
#include "lib/image_moves.hpp"
#include "lib/isa.hpp"
#include "lib/padding.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

View whole(const Array& x) {
  return {x.data(), size_of(x.dtype()), dense_strides(x.shape(), x.rank())};
}

View whole_writable(Array& x) {
  x.writable_data();
  return whole(x);
}

View sliced(View view, const Slice& slice) {
  if (slice.count == 0) return view;
  view.data = static_cast<const std::byte*>(view.data) +
              slice.begin * view.strides[slice.axis] * static_cast<Index>(view.element_size);
  view.strides[slice.axis] *= slice.step;
  return view;
}

View sliced_along_all(View view, Slices slices) {
  for (const Slice& slice : slices) view = sliced(view, slice);
  return view;
}

void copy(const Shape& shape, const View& to, const View& from) {
  LoopNest nest{shape, {to, from}};
  nest.tile_transposition();
  const auto loop = loops<CopyLoops>().copy;
  nest.run([&](const Block& block) { loop(to.element_size, block); });
}

void add(const Shape& shape, DType dtype, const View& to, const View& from) {
  const auto loop = loops<CopyLoops>().add;
  LoopNest{shape, {to, from}}.run([&](const Block& block) { loop(dtype, block); });
}

// A view of x as a dense array, which shares x's buffer if the order is the same.
Array dense_copy(const Array& x, const Shape& shape, const View& view) {
  bool is_same = shape.elements() == x.size();
  const Shape dense = dense_strides(shape, shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis)
    is_same = is_same && (shape[axis] == 1 || view.strides[axis] == dense[axis]);
  if (is_same) return x.reshape(shape);
  Array result = Array::uninitialized(shape, x.dtype());
  copy(shape, whole(result), view);
  return result;
}

// Calls `body(shape, view of the padded array, view of x, whether it is a margin)` for each box
// that lies before, on or after x along every axis from `axis` on. x's own box is the first.
template <class Body>
void for_each_box(const Padding& padding, int axis, Shape shape, const View& padded, const View& x,
                  bool is_margin, const Body& body) {
  if (axis == shape.rank()) return body(shape, padded, x, is_margin);
  const Index size = shape[axis];
  const auto box = [&](Index begin, Index count, Index source, Index step, bool is_outside) {
    if (count == 0) return;
    shape[axis] = count;
    for_each_box(padding, axis + 1, shape, sliced(padded, {axis, begin, count, 1}),
                 sliced(x, {axis, source, count, step}), is_margin || is_outside, body);
  };
  const Index before = padding.before[axis];
  const bool reflects = padding.margin == Margin::reflect;
  const Index last = std::max<Index>(size - 1, 0);
  box(before, size, 0, 1, false);
  box(0, before, reflects ? before : 0, reflects ? -1 : 0, true);
  box(before + size, padding.after[axis], reflects ? last - 1 : last, reflects ? -1 : 0, true);
}

// The same for all axes, a few images at a time, so that the margins are moved while in cache.
template <class Body>
void for_each_box(const Padding& padding, const Array& padded, const Array& x, const Body& body) {
  constexpr Index cached_elements = 16384;
  const bool has_images = x.rank() > 0 && padding.before[0] == 0 && padding.after[0] == 0;
  if (!has_images || x.size() == 0)
    return for_each_box(padding, 0, x.shape(), whole(padded), whole(x), false, body);
  int last = 0;  // of the leading axes that are not padded, which are walked as one
  while (last + 1 < x.rank() && padded.shape()[last + 1] == x.shape()[last + 1]) ++last;
  const auto joined = [&](Shape shape) {
    for (int axis = 0; axis < last; ++axis) shape[last] *= std::exchange(shape[axis], 1);
    return shape;
  };
  const Shape shape = joined(x.shape());
  const View outer = whole(padded.reshape(joined(padded.shape())));
  const View inner = whole(x.reshape(shape));
  const Index size = padded.shape().elements(last + 1);
  const Index step = divide_up(cached_elements, size);
  parallel_for(shape[last], size, [&](Index begin, Index end) {
    for (Shape part = shape; begin < end; begin += step) {
      const Slice images{last, begin, part[last] = std::min(step, end - begin), 1};
      for_each_box(padding, 0, part, sliced(outer, images), sliced(inner, images), false, body);
    }
  });
}

}  // namespace

Array broadcast_to(const Array& x, const Shape& shape) {
  require_defined("broadcast_to", x);
  require_valid("broadcast_to", shape);
  if (broadcast_shapes("broadcast_to", x.shape(), shape) != shape) {
    fail("broadcast_to: shape {} does not broadcast to {}", x.shape(), shape);
  }
  return dense_copy(x, shape,
                    {x.data(), size_of(x.dtype()), dense_strides(x.shape(), shape.rank())});
}

Array permute(const Array& x, const Axes& order) {
  require_defined("permute", x);
  Shape shape;
  Shape strides;
  unsigned seen = 0;
  for (const Index given : order) {
    const int axis = resolve_axis("permute", given, x.shape());
    seen |= 1U << axis;
    shape.push_back(x.shape()[axis]);
    strides.push_back(x.shape().elements(axis + 1));
  }
  if (order.rank() != x.rank() || seen + 1 != 1U << x.rank()) {
    fail("permute: {} does not name each axis of shape {} once", order, x.shape());
  }
  return dense_copy(x, shape, {x.data(), size_of(x.dtype()), strides});
}

Array move_images(const Array& images, std::span<const ImageMove> moves) {
  const Shape& shape = images.shape();
  Array result = Array::full(shape, 0, images.dtype());
  const View all = whole_writable(result);
  parallel_for(shape[0], shape.elements(1), [&](Index begin, Index end) {
    for (Index image = begin; image < end; ++image) {
      const auto [down, across, flips] = moves[static_cast<std::size_t>(image)];
      const Index rows = shape[2] - std::abs(down);
      const Index columns = shape[3] - std::abs(across);
      if (rows <= 0 || columns <= 0) continue;
      const auto part = [&](const View& view, Index top, Index left, Index step) {
        return sliced(sliced(sliced(view, {0, image, 1, 1}), {2, top, rows, 1}),
                      {3, left, columns, step});
      };
      const Index left = std::max<Index>(-across, 0);
      copy({1, shape[1], rows, columns},
           part(all, std::max<Index>(down, 0), flips ? left : left + across, 1),
           part(whole(images), std::max<Index>(-down, 0), flips ? left + columns - 1 : left,
                flips ? -1 : 1));
    }
  });
  return result;
}

Shape sliced_shape(Shape shape, Slices slices) {
  for (const Slice& slice : slices) shape[slice.axis] = slice.count;
  return shape;
}

Array read_slices(const Array& x, Slices slices) {
  return dense_copy(x, sliced_shape(x.shape(), slices), sliced_along_all(whole(x), slices));
}

void write_slices(Array& x, Slices slices, const Array& values) {
  copy(values.shape(), sliced_along_all(whole_writable(x), slices), whole(values));
}

void add_to_slices(Array& x, Slices slices, const Array& values) {
  add(values.shape(), x.dtype(), sliced_along_all(whole_writable(x), slices), whole(values));
}

Array read_slice(const Array& x, const Slice& slice) { return read_slices(x, {&slice, 1}); }

void write_slice(Array& x, const Slice& slice, const Array& values) {
  write_slices(x, {&slice, 1}, values);
}

void add_to_slice(Array& x, const Slice& slice, const Array& values) {
  add_to_slices(x, {&slice, 1}, values);
}

void add_to(Array& x, const Array& values) {
  add(x.shape(), x.dtype(), whole_writable(x), whole(values));
}

Array place_slices(const Shape& shape, Slices slices, const Array& values) {
  const DType dtype = values.dtype();
  Array result = Array::uninitialized(shape, dtype);
  void* const target = result.writable_data();
  parallel_for(result.size(), 1, [&](Index begin, Index end) {
    std::memset(advance(target, begin, dtype), 0,
                static_cast<std::size_t>(end - begin) * size_of(dtype));
  });
  write_slices(result, slices, values);
  return result;
}

Array unshared(const Array& x) {
  Array result = Array::uninitialized(x.shape(), x.dtype());
  copy(x.shape(), whole(result), whole(x));
  return result;
}

Array roll(const Array& x, int axis, Index shift) {
  const Index size = x.shape()[axis];
  const Index wrapped = size == 0 ? 0 : (shift % size + size) % size;
  if (wrapped == 0) return x;
  Array result = Array::uninitialized(x.shape(), x.dtype());
  const auto move = [&](Index from, Index to, Index count) {
    Shape shape = x.shape();
    shape[axis] = count;
    copy(shape, sliced(whole(result), {axis, to, count, 1}),
         sliced(whole(x), {axis, from, count, 1}));
  };
  move(0, wrapped, size - wrapped);
  move(size - wrapped, 0, wrapped);
  return result;
}

Array repeat(const Array& x, const Shape& repeats) {
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] < 0 || __builtin_mul_overflow(shape[axis], repeats[axis], &shape[axis]))
      fail("repeat: shape {} cannot be repeated {} times", x.shape(), repeats);
  }
  require_valid("repeat", shape);
  if (shape.elements() == 0) return Array::uninitialized(shape, x.dtype());
  Array y = x;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {  // so the large copies move long runs
    const Index outer = x.shape().elements(0, axis);
    y = broadcast_to(y.reshape({outer, 1, -1}), {outer, repeats[axis], y.size() / outer});
  }
  return y.reshape(shape);
}

Array pad(const Array& x, const Padding& padding, double value) {
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis)
    shape[axis] += padding.before[axis] + padding.after[axis];
  require_valid("pad", shape);
  Array result = Array::uninitialized(shape, x.dtype());
  const bool is_constant = padding.margin == Margin::constant;
  const Array constant = Array::full({}, is_constant ? value : 0, x.dtype());
  const View filler{constant.data(), size_of(x.dtype()), dense_strides({}, x.rank())};
  for_each_box(padding, result, x,
               [&](const Shape& box, const View& to, const View& from, bool is_margin) {
                 copy(box, to, is_margin && is_constant ? filler : from);
               });
  return result;
}

Array unpad(const Array& padded, const Padding& padding) {
  const bool sums = padding.margin != Margin::constant;
  const DType dtype = padded.dtype();
  if (sums && dtype != work_dtype(dtype)) return unpad(padded.to(DType::f32), padding).to(dtype);
  Shape shape = padded.shape();
  for (int axis = 0; axis < shape.rank(); ++axis)
    shape[axis] -= padding.before[axis] + padding.after[axis];
  Array result = Array::uninitialized(shape, dtype);
  for_each_box(padding, padded, result,
               [&](const Shape& box, const View& from, const View& to, bool is_margin) {
                 if (!is_margin) copy(box, to, from);
                 if (is_margin && sums) add(box, dtype, to, from);
               });
  return result;
}

Array take_rows(const Array& x, std::span<const Index> rows) {
  Shape shape = x.shape();
  shape[0] = std::ssize(rows);
  for (const Index row : rows) {
    if (row < 0 || row >= x.shape()[0]) fail("rows: row {} is outside shape {}", row, x.shape());
  }
  Array result = Array::uninitialized(shape, x.dtype());
  const Index length = shape.elements(1);
  void* const target = result.writable_data();
  parallel_for(shape[0], length, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      std::memcpy(advance(target, i * length, x.dtype()),
                  advance(x.data(), rows[static_cast<std::size_t>(i)] * length, x.dtype()),
                  static_cast<std::size_t>(length) * size_of(x.dtype()));
    }
  });
  return result;
}

Axes layout_order(int rank, Layout from, Layout to) {
  Axes order;
  for (int axis = 0; axis < rank; ++axis) {
    const int shift = from == to ? 0 : to == Layout::nhwc ? 1 : rank - 2;
    order.push_back(axis == 0 ? 0 : 1 + (axis - 1 + shift) % (rank - 1));
  }
  return order;
}

}  // namespace tare::raw
