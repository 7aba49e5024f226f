#pragma once

#include "kernels/row_derivative.hpp"

namespace tare::kernels {

/// The most rows in a tile.
inline constexpr Index most_tile_rows = 16;

/// One thread's scratch. Vector 0 is xhat, and the directions follow it.
template <class W>
struct RowWorkspace {
  Index tile_rows;
  Index stride;  ///< A row's length, rounded up to whole vectors.

  W* vectors;        ///< [order + 1][tile_rows][stride]
  double* means;     ///< [order + 1][most_tile_rows]
  double* products;  ///< [order + 1][order + 1][most_tile_rows], the means of centred products
  W* weights;        ///< [order + 2][most_tile_rows], of the vectors in one result, and of 1
  Index* terms;      ///< [order + 1], where those vectors start
  W* recent;         ///< [stride], one tile's part of a `d_scale`
  double* totals;    ///< [order][stride], each `d_scale` so far
};

struct RowDerivativeLoops {
  /// Each takes the rows from `begin` to `end`.
  void (*narrow)(const RowDerivative&, const RowWorkspace<float>&, Index begin, Index end);
  void (*wide)(const RowDerivative&, const RowWorkspace<double>&, Index begin, Index end);
};

}  // namespace tare::kernels
