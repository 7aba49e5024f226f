#include <algorithm>

#include "../cpu/elementwise_loops.hpp"
#include "lib/elementwise.hpp"
#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

// The size of an axis counted from the end; a missing one is 1.
Index size_from_end(const Shape& shape, int axis) {
  return axis <= shape.rank() ? shape[-axis] : 1;
}

// Neighbouring axes of a broadcast that both sides walk as one.
struct Walk {
  Index size = 1;
  Index a_stride = 0;
  Index b_stride = 0;
};

// Innermost first. Three cover the same shape, a scalar, a row, a column and a channel.
struct Walks {
  std::array<Walk, Shape::max_rank> walk{};
  int count = 0;
};

Walks merge_axes(const Shape& a, const Shape& b, const Shape& result) {
  Walks walks;
  Index a_stride = 1;
  Index b_stride = 1;
  for (int axis = 1; axis <= result.rank(); ++axis) {
    if (result[-axis] == 1) continue;
    const Walk next{result[-axis], size_from_end(a, axis) == 1 ? 0 : a_stride,
                    size_from_end(b, axis) == 1 ? 0 : b_stride};
    a_stride *= size_from_end(a, axis);
    b_stride *= size_from_end(b, axis);
    Walk* const last = walks.count > 0 ? &walks.walk[walks.count - 1] : nullptr;
    if (last != nullptr && (last->a_stride == 0) == (next.a_stride == 0) &&
        (last->b_stride == 0) == (next.b_stride == 0)) {
      last->size *= next.size;
    } else {
      walks.walk[walks.count++] = next;
    }
  }
  return walks;
}

Array side_by_side(Binary function, const Array& a, const Array& b, const Constants& constants) {
  const DType dtype = a.dtype();
  Array y = Array::uninitialized(a.shape(), dtype);
  void* const target = y.writable_data();
  parallel_for(y.size(), 1, [&](Index begin, Index end) {
    loops<ElementwiseLoops>().binary(
        function, dtype, constants, {advance(a.data(), begin, dtype), 0, 1},
        {advance(b.data(), begin, dtype), 0, 1}, advance(target, begin, dtype), 1, end - begin);
  });
  return y;
}

}  // namespace

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int axis = 1; axis <= result.rank(); ++axis) {
    const Index left = size_from_end(a, axis);
    const Index right = size_from_end(b, axis);
    if (left != right && left != 1 && right != 1) {
      fail("{}: shapes {} and {} do not broadcast", op, a, b);
    }
    result[-axis] = left == 1 ? right : left;
  }
  return result;
}

Array unary(std::string_view op, Unary function, const Array& x, const Constants& constants) {
  require_floating(op, x);
  const DType dtype = x.dtype();
  const auto loop = loops<ElementwiseLoops>().unary;
  Array y = Array::uninitialized(x.shape(), dtype);
  void* const target = y.writable_data();
  parallel_for(x.size(), 1, [&](Index begin, Index end) {
    loop(function, dtype, constants, advance(x.data(), begin, dtype), advance(target, begin, dtype),
         end - begin);
  });
  return y;
}

Array binary(std::string_view op, Binary function, const Array& a, const Array& b,
             const Constants& constants) {
  if (a.dtype() == DType::i64 && function <= Binary::mul)
    return integer_arithmetic(op, function, a, b);
  require_floating(op, a, "the first input");
  require_floating(op, b, "the second input");
  require_same_dtype(op, a, b);
  if (a.shape() == b.shape()) return side_by_side(function, a, b, constants);
  const Shape shape = broadcast_shapes(op, a.shape(), b.shape());
  const Walks walks = merge_axes(a.shape(), b.shape(), shape);
  if (walks.count > 3)
    return binary(op, function, broadcast_to(a, shape), broadcast_to(b, shape), constants);

  const DType dtype = a.dtype();
  const auto loop = loops<ElementwiseLoops>().binary;
  Array y = Array::uninitialized(shape, dtype);
  void* const target = y.writable_data();
  const Walk& along = walks.walk[0];
  const Walk& down = walks.walk[1];
  const Walk& outer = walks.walk[2];
  parallel_for(y.size(), 1, [&](Index next, Index end) {
    while (next < end) {
      const Index i = next % along.size;
      const Index row = next / along.size % down.size;
      const Index plane = next / along.size / down.size;
      // Whole rows where possible; a share may start or end in the middle of one.
      const Index length = std::min(along.size - i, end - next);
      const Index rows = length < along.size ? 1 : std::min(down.size - row, (end - next) / length);
      const auto operand = [&](const Array& x, Index Walk::*stride) {
        const Index offset = plane * outer.*stride + row * down.*stride + i * along.*stride;
        return Operand{advance(x.data(), offset, dtype), down.*stride, along.*stride};
      };
      loop(function, dtype, constants, operand(a, &Walk::a_stride), operand(b, &Walk::b_stride),
           advance(target, next, dtype), rows, length);
      next += rows * length;
    }
  });
  return y;
}

}  // namespace tare::raw
