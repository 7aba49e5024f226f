#include "gemm.hpp"

#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

#include "lib/fail.hpp"
#include "lib/parallel.hpp"

#ifdef TARE_HAS_ONEDNN
#include <dnnl.h>
#endif

namespace tare::raw {
namespace {

template <class W, int order>
using Matrix = Eigen::Matrix<W, Eigen::Dynamic, Eigen::Dynamic, order>;

// A transposed row-major matrix is a column-major one.
template <class W, class Body>
void with_matrix(Factor<W> factor, Index rows, Index columns, const Body& body) {
  if (factor.transposed)
    return body(Eigen::Map<const Matrix<W, Eigen::ColMajor>>{factor.data, rows, columns});
  body(Eigen::Map<const Matrix<W, Eigen::RowMajor>>{factor.data, rows, columns});
}

}  // namespace

template <class W>
void gemm(Index m, Index n, Index k, Factor<W> a, Factor<W> b, W* c, bool accumulate) {
#ifdef TARE_HAS_ONEDNN
  constexpr Index smallest_for_onednn = 4096;
  if constexpr (std::is_same_v<W, float>) {
    if (m * n * k >= smallest_for_onednn) {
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
