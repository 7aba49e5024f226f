#include "gemm.hpp"

#define EIGEN_DONT_PARALLELIZE
// A stack that cannot grow is a crash, whereas a full heap is an error.
#define EIGEN_STACK_ALLOCATION_LIMIT 16384
#include <Eigen/Core>

#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "onednn_guard.hpp"
#include "product_loops.hpp"
#include "transpose.hpp"

#ifdef TARE_HAS_ONEDNN
#include <dnnl.h>
#endif

namespace tare::raw {
namespace {

constexpr Index longest_small_side = 64;

template <class W, int order>
using Matrix = Eigen::Matrix<W, Eigen::Dynamic, Eigen::Dynamic, order>;

// A transposed row-major matrix is a column-major one.
template <class W, class Body>
void with_matrix(Factor<W> factor, Index rows, Index columns, const Body& body) {
  if (factor.transposed)
    return body(Eigen::Map<const Matrix<W, Eigen::ColMajor>>{factor.data, rows, columns});
  body(Eigen::Map<const Matrix<W, Eigen::RowMajor>>{factor.data, rows, columns});
}

// A product that fits the first-level cache, where a library's overhead would outweigh it.
void small_product(Index m, Index n, Index k, Factor<float> a, Factor<float> b, float* c,
                   bool accumulate) {
  const auto& product = loops<ProductLoops>();
  const Index panel = product.panel;
  alignas(64) float packed[longest_small_side * widest_panel];
  alignas(64) float edge[longest_small_side * widest_panel];
  for (Index column = 0; column < n; column += panel) {
    const Index width = std::min(panel, n - column);
    const bool is_whole = width == panel;
    if (!is_whole) std::fill_n(packed, k * panel, 0.F);
    if (b.transposed) {
      transpose(b.data + column * k, k, packed, panel, width, k);
    } else {
      for (Index i = 0; !is_whole && i < k; ++i)
        std::copy_n(b.data + i * n + column, width, packed + i * panel);
    }
    const bool is_packed = b.transposed || !is_whole;
    product.multiply({.rows = m,
                      .depth = k,
                      .a = a.data,
                      .a_row = a.transposed ? 1 : k,
                      .a_column = a.transposed ? m : 1,
                      .b = is_packed ? packed : b.data + column,
                      .b_row = is_packed ? panel : n,
                      .c = is_whole ? c + column : edge,
                      .c_row = is_whole ? n : panel,
                      .accumulate = accumulate && is_whole});
    for (Index i = 0; !is_whole && i < m; ++i) {
      float* const row = c + i * n + column;
      for (Index j = 0; j < width; ++j)
        row[j] = accumulate ? row[j] + edge[i * panel + j] : edge[i * panel + j];
    }
  }
}

}  // namespace

template <class W>
void gemm(Index m, Index n, Index k, Factor<W> a, Factor<W> b, W* c, bool accumulate) {
  if constexpr (std::is_same_v<W, float>) {
    if (m >= 4 && std::max({m, n, k}) <= longest_small_side)
      return small_product(m, n, k, a, b, c, accumulate);
  }
#ifdef TARE_HAS_ONEDNN
  constexpr Index smallest_for_onednn = 4096;
  if constexpr (std::is_same_v<W, float>) {
    if (m * n * k >= smallest_for_onednn && may_call_onednn()) {
      const Team team;
      const dnnl_status_t status = dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m,
                                              n, k, 1, a.data, a.transposed ? m : k, b.data,
                                              b.transposed ? k : n, accumulate ? 1.F : 0.F, c, n);
      if (status != dnnl_success)
        fail("matmul: oneDNN failed with status {}", static_cast<int>(status));
      return;
    }
  }
#endif
  Eigen::Map<Matrix<W, Eigen::RowMajor>> product{c, m, n};
  if (!accumulate) product.setZero();
  with_matrix(a, m, k, [&](const auto& left) {
    with_matrix(b, k, n, [&](const auto& right) {
      parallel_for(m, n * k / 8, [&](Index begin, Index end) {
        product.middleRows(begin, end - begin).noalias() +=
            left.middleRows(begin, end - begin) * right;
      });
    });
  });
}

template void gemm(Index, Index, Index, Factor<float>, Factor<float>, float*, bool);
template void gemm(Index, Index, Index, Factor<double>, Factor<double>, double*, bool);

}  // namespace tare::raw
