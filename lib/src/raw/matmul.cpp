#include "../cpu/gemm.hpp"
#include "lib/fail.hpp"
#include "lib/parallel.hpp"
#include "lib/products.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

Shape leading_axes(const Shape& shape) { return std::span{shape.begin(), shape.end() - 2}; }

Shape with_matrix_axes(Shape shape, Index rows, Index columns) {
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

}  // namespace

Array matmul(const Array& a, const Array& b, bool transpose_a, bool transpose_b) {
  require_floating("matmul", a, "the first input");
  require_floating("matmul", b, "the second input");
  require_same_dtype("matmul", a, b);
  if (a.rank() < 2 || b.rank() < 2 ||
      a.shape()[transpose_a ? -2 : -1] != b.shape()[transpose_b ? -1 : -2]) {
    fail("matmul: shapes {} and {} do not multiply", a.shape(), b.shape());
  }
  const Index m = a.shape()[transpose_a ? -1 : -2];
  const Index k = a.shape()[transpose_a ? -2 : -1];
  const Index n = b.shape()[transpose_b ? -2 : -1];
  const Shape batch = broadcast_shapes("matmul", leading_axes(a.shape()), leading_axes(b.shape()));
  const DType dtype = work_dtype(a.dtype());
  const auto spread = [&](const Array& x) {  // one matrix is reused, not copied
    if (leading_axes(x.shape()).elements() == 1) return x.to(dtype);
    return broadcast_to(x.to(dtype), with_matrix_axes(batch, x.shape()[-2], x.shape()[-1]));
  };
  const Array left = spread(a);
  const Array right = spread(b);
  Array product = Array::uninitialized(with_matrix_axes(batch, m, n), dtype);
  if (product.size() == 0) return product.to(a.dtype());

  const auto multiply = [&]<class W>(W) {
    W* const c = product.writable<W>().data();
    parallel_for(batch.elements(), m * n * k / 8, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        gemm<W>(m, n, k,
                {left.span<W>().data() + (left.size() == m * k ? 0 : i * m * k), transpose_a},
                {right.span<W>().data() + (right.size() == k * n ? 0 : i * k * n), transpose_b},
                c + i * m * n);
      }
    });
  };
  dtype == DType::f64 ? multiply(double{}) : multiply(float{});
  return product.to(a.dtype());
}

}  // namespace tare::raw
