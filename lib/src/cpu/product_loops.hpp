#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

namespace tare::raw {

inline constexpr Index widest_panel = 32;

/// The rows of a product that are computed at once.
inline constexpr Index tile_rows = 6;

/// A matrix whose element (i, j) is `data[i * row + j * column]`.
template <class T>
struct MatrixView {
  T* data = nullptr;
  Index row = 0;
  Index column = 1;

  [[gnu::always_inline]] T* at(Index i, Index j = 0) const { return data + i * row + j * column; }
  [[gnu::always_inline]] MatrixView from(Index i, Index j = 0) const {
    return {data != nullptr ? at(i, j) : nullptr, row, column};
  }
  [[gnu::always_inline]] MatrixView transposed() const { return {data, column, row}; }
  [[gnu::always_inline]] MatrixView<const T> read_only() const { return {data, row, column}; }
};

/// c = a b + addend, for a of m × k and b of k × n. One stride of each factor is 1, and so is the
/// column stride of the others. The addend may be absent, c itself, or a bias with row stride 0.
template <class W>
struct MatrixProduct {
  Index m;
  Index n;
  Index k;
  MatrixView<const W> a;
  MatrixView<const W> b;
  MatrixView<W> c;
  MatrixView<const W> addend{};
};

template <class W>
struct BlockLoops {
  Index panel;

  /// Copies b, of k × n, to panels of k × `panel`. The last is padded with zeros.
  void (*pack_panels)(MatrixView<const W> b, Index k, Index n, W* to);

  /// Copies a, of m × k with row stride 1, to tiles of k × `tile_rows`.
  void (*pack_tiles)(MatrixView<const W> a, Index m, Index k, W* to);

  /// Reads b as whole panels with contiguous rows, which start `panel_stride` apart. `is_cold` says
  /// that a and c may be outside the cache.
  void (*multiply)(const MatrixProduct<W>&, Index panel_stride, bool is_cold);

  /// For a's rows and b's columns contiguous. It copies nothing, so it suits an a of few rows.
  void (*dot_products)(const MatrixProduct<W>&);
};

}  // namespace tare::raw
