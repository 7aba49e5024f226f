// The matrices and products of a loop that works tile by tile, on one thread.
#pragma once

#include <algorithm>
#include <utility>

#include "gemm.hpp"
#include "lib/isa.hpp"
#include "lib/pool.hpp"
#include "lib/storage.hpp"

namespace tare::raw {

/// An uninitialized matrix whose rows have room for whole panels.
template <class T>
class PaddedMatrix {
 public:
  PaddedMatrix(Index rows, Index columns)
      : stride_{round_up(columns, widest_panel) + (columns > 64 ? 16 : 0)},  // not a power of two
        size_{rows * stride_},
        buffer_{size_ > 0 ? allocate_buffer(static_cast<std::size_t>(size_) * sizeof(T))
                          : nullptr} {}

  MatrixView<T> view() const { return {static_cast<T*>(buffer_.get()), stride_}; }
  MatrixView<const T> read_only() const { return view().read_only(); }
  void clear() { std::fill_n(view().data, size_, T{0}); }

 private:
  Index stride_;
  Index size_;
  std::shared_ptr<void> buffer_;
};

template <class W>
void clear_rows(MatrixView<W> x, Index rows, Index columns) {
  if (x.row == columns) columns *= std::exchange(rows, 1);
  for (Index i = 0; i < rows; ++i) std::fill_n(x.at(i), columns, W{0});
}

/// The right factor of several products. It is packed for the first, unless it is large and they
/// have few rows.
template <class W>
class ReusedFactor {
 public:
  ReusedFactor(Index rows, Index k, Index n)
      : is_direct_{k * n == 0 || (rows <= few_rows && k * n > 512)},
        panels_{is_direct_ ? 0 : k, n} {}

  void set(MatrixView<const W> b, Index k, Index n) {
    b_ = b;
    k_ = k;
    n_ = n;
    is_packed_ = false;
  }

  /// c += a b, with b's first k rows.
  void add_product(Index m, Index k, MatrixView<const W> a, MatrixView<W> c) {
    multiply({m, n_, k, a, b_, c, c.read_only()});
  }

  /// c = a b, with b's first n columns. Whole panels are the faster, and c has room for them.
  void write_product(Index m, Index n, MatrixView<const W> a, const PaddedMatrix<W>& c) {
    multiply({m, is_direct_ ? n : whole_panels(kernels_, n), k_, a, b_, c.view()});
  }

 private:
  void multiply(MatrixProduct<W> product) {
    if (is_direct_) return gemm(product);
    if (!std::exchange(is_packed_, true)) kernels_.pack_panels(b_, k_, n_, panels_.view().data);
    product.b = {panels_.view().data, kernels_.panel};
    kernels_.multiply(product, k_ * kernels_.panel, false);
  }

  const BlockLoops<W>& kernels_ = loops<BlockLoops<W>>();
  bool is_direct_;
  PaddedMatrix<W> panels_;
  MatrixView<const W> b_;
  Index k_ = 0;
  Index n_ = 0;
  bool is_packed_ = false;
};

}  // namespace tare::raw
