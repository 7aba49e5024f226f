#pragma once

#include <tare/shape.hpp>

namespace tare::raw {

/// A dense row-major matrix, which the product may read transposed.
template <class W>
struct Factor {
  const W* data;
  bool transposed = false;
};

/// c = a b, or c += a b, for a of m × k and b of k × n after any transposing. W is float or double.
template <class W>
void gemm(Index m, Index n, Index k, Factor<W> a, Factor<W> b, W* c, bool accumulate = false);

}  // namespace tare::raw
