// Ops that move elements of any dtype without arithmetic.
#include <algorithm>
#include <cstring>

#include "../cpu/transpose.hpp"
#include "lib/elementwise.hpp"
#include "lib/fail.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"
#include "strided.hpp"

namespace tare::raw {
namespace {

// Copies a view of four axes, in square tiles so that a transpose stays in cache.
template <class T>
void copy_tiles(const T* x, T* y, const Shape& sizes, const Shape& strides) {
  const Index rows = sizes[2];
  const Index length = sizes[3];
  const Index step = strides[3];
  constexpr Index tile = 16;
  const Index bands = divide_up(rows, tile);
  const Index width = step <= 1 ? length : tile;
  parallel_for(
      sizes[0] * sizes[1] * bands, std::min(rows, tile) * length, [&](Index begin, Index end) {
        for (Index band = begin; band < end; ++band) {
          const Index plane = band / bands;
          const T* const corner = x + plane / sizes[1] * strides[0] + plane % sizes[1] * strides[1];
          const Index first_row = band % bands * tile;
          if (strides[2] == 1 && step > 1) {
            transpose(corner + first_row, step, y + (plane * rows + first_row) * length, length,
                      length, std::min(tile, rows - first_row));
            continue;
          }
          for (Index first = 0; first < length; first += width) {
            const Index count = std::min(width, length - first);
            for (Index row = first_row; row < std::min(first_row + tile, rows); ++row) {
              const T* const from = corner + row * strides[2] + first * step;
              T* const to = y + (plane * rows + row) * length + first;
              if (step == 0) {
                std::fill_n(to, count, *from);
              } else if (step == 1) {
                std::copy_n(from, count, to);
              } else {
                for (Index i = 0; i < count; ++i) to[i] = from[i * step];
              }
            }
          }
        }
      });
}

Array copy_view(const Array& x, const Shape& shape, const Shape& strides) {
  if (shape.elements() == 0) return Array::uninitialized(shape, x.dtype());
  // Axes that can be walked as one are merged, which leaves few in the usual cases.
  Shape sizes;
  Shape steps;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (sizes.rank() > 0 && steps[-1] == strides[axis] * shape[axis]) {
      sizes[-1] *= shape[axis];
      steps[-1] = strides[axis];
    } else {
      sizes.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  if (sizes.rank() == 0 || steps == Shape{1}) return x.reshape(shape);
  if (sizes.rank() > 4) return copy_strided(x, sizes, steps).reshape(shape);

  Shape four_sizes{1, 1, 1, 1};
  Shape four_steps{0, 0, 0, 0};
  for (int axis = 1; axis <= sizes.rank(); ++axis) {
    four_sizes[-axis] = sizes[-axis];
    four_steps[-axis] = steps[-axis];
  }
  Array result = Array::uninitialized(shape, x.dtype());
  with_bits(x.dtype(), [&]<class T>(T) {
    copy_tiles(static_cast<const T*>(x.data()), static_cast<T*>(result.writable_data()), four_sizes,
               four_steps);
  });
  return result;
}

// Calls `copy(offset in the whole, offset in the slice, bytes)` for each contiguous piece.
template <class Copy>
void for_each_piece(const Array& whole, const Slice& slice, const Copy& copy) {
  const Index inner = whole.shape().elements(slice.axis + 1);
  const Index pieces = slice.step == 1 ? 1 : slice.count;
  const Index length = slice.step == 1 ? slice.count * inner : inner;
  if (length == 0) return;
  parallel_for(whole.shape().elements(0, slice.axis) * pieces, length, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Index position =
          i / pieces * whole.shape()[slice.axis] + slice.begin + i % pieces * slice.step;
      copy(position * inner, i * length, static_cast<std::size_t>(length) * size_of(whole.dtype()));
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
  Shape strides;
  for (int axis = x.rank() - shape.rank(); axis < x.rank(); ++axis) {
    strides.push_back(axis < 0 || x.shape()[axis] == 1 ? 0 : x.shape().elements(axis + 1));
  }
  return copy_view(x, shape, strides);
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
  return copy_view(x, shape, strides);
}

Array read_slice(const Array& x, const Slice& slice) {
  Shape shape = x.shape();
  shape[slice.axis] = slice.count;
  if (shape == x.shape()) return x;
  Array result = Array::uninitialized(shape, x.dtype());
  void* const target = result.writable_data();
  for_each_piece(x, slice, [&](Index whole, Index part, std::size_t bytes) {
    std::memcpy(advance(target, part, x.dtype()), advance(x.data(), whole, x.dtype()), bytes);
  });
  return result;
}

void write_slice(Array& x, const Slice& slice, const Array& values) {
  void* const target = x.writable_data();
  for_each_piece(x, slice, [&](Index whole, Index part, std::size_t bytes) {
    std::memcpy(advance(target, whole, x.dtype()), advance(values.data(), part, x.dtype()), bytes);
  });
}

void add_to(Array& x, const Array& values) { x = binary("add", Binary::add, x, values); }

void add_to_slice(Array& x, const Slice& slice, const Array& values) {
  write_slice(x, slice, binary("add", Binary::add, read_slice(x, slice), values));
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
