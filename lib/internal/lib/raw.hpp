// Plain array maths, with no gradients. `op` is the name under which errors are reported.
#pragma once

#include <span>
#include <string_view>
#include <tare/array.hpp>
#include <tare/layout.hpp>

#include "lib/maths.hpp"

namespace tare::raw {

Array unary(std::string_view op, Unary function, const Array& x, const Constants& constants = {});

/// Broadcasts as NumPy does.
Array binary(std::string_view op, Binary function, const Array& a, const Array& b,
             const Constants& constants = {});

/// Adds, subtracts or multiplies i64, wrapping around.
Array integer_arithmetic(std::string_view op, Binary function, const Array& a, const Array& b);

/// These two take any dtype, and broadcast.
Array compare(std::string_view op, Comparison comparison, const Array& a, const Array& b);
Array where(const Array& condition, const Array& a, const Array& b);

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// `shape` with 1 at each of `axes`, or without them. No axes means all.
Shape reduced_shape(std::string_view op, const Shape& shape, const Axes& axes, bool keepdim);

/// Accumulates in f64. Reduced axes stay, with size 1.
Array reduce(std::string_view op, Reduction function, const Array& x, const Axes& axes);

/// The first position of the `max` or `min` (or of a NaN) in each row of a matrix; i64.
Array place_of(Reduction extreme, const Array& rows);

/// Softmax along the last axis, or its logarithm, in the work dtype.
Array softmax(const Array& x, bool logarithm);

bool all_finite(const Array& x);

Array broadcast_to(const Array& x, const Shape& shape);
Array permute(const Array& x, const Axes& order);

/// `count` positions along an axis, `step` apart. They must lie inside the array.
struct Slice {
  int axis;
  Index begin;
  Index count;
  Index step;
};

Array read_slice(const Array& x, const Slice& slice);
void write_slice(Array& x, const Slice& slice, const Array& values);

/// Rows of the first axis, in the order given.
Array take_rows(const Array& x, std::span<const Index> rows);

/// op(a) op(b) over the last two axes, where op transposes if asked; other axes broadcast.
Array matmul(const Array& a, const Array& b, bool transpose_a = false, bool transpose_b = false);

/// The axis of the channels in an array of that rank.
constexpr int channel_axis(Layout layout, int rank) {
  return layout == Layout::nchw ? 1 : rank - 1;
}

/// The first axis of space.
constexpr int height_axis(Layout layout) { return layout == Layout::nchw ? 2 : 1; }

/// The order of axes that takes an array from one layout to the other.
Axes layout_order(int rank, Layout from, Layout to);

}  // namespace tare::raw
