#pragma once

#include <tare/shape.hpp>

#include "product_loops.hpp"

namespace tare::raw {

/// A dense row-major matrix, which the product may read transposed.
template <class W>
struct Factor {
  const W* data;
  bool transposed = false;

  /// With that size after any transposing.
  MatrixView<const W> view(Index rows, Index columns) const {
    return {data, transposed ? 1 : columns, transposed ? rows : 1};
  }
};

/// Up to so many rows of a do not repay a packed copy of b.
inline constexpr Index few_rows = 4;

/// `columns`, rounded up. A panel's width is a power of two.
template <class W>
Index whole_panels(const BlockLoops<W>& kernels, Index columns) {
  return (columns + kernels.panel - 1) & -kernels.panel;
}

/// On as many threads as it is worth. W is float or double.
template <class W>
void gemm(const MatrixProduct<W>& product);

/// Where no size is above this, setting up `gemm` costs more than the product.
inline constexpr Index tiny_size = 4;

/// The loop for such products with that n and k, which are not 0. It takes no addend.
template <class W>
auto tiny_gemm(Index n, Index k) -> void (*)(const MatrixProduct<W>&);

/// c = a b, or c += a b, for a of m × k and b of k × n after any transposing.
template <class W>
void gemm(Index m, Index n, Index k, Factor<W> a, Factor<W> b, W* c, bool accumulate = false) {
  gemm<W>({m, n, k, a.view(m, k), b.view(k, n), {c, n}, {accumulate ? c : nullptr, n}});
}

}  // namespace tare::raw
