// The register tile of every matrix product, and the copies that lay its operands out.
#include "product_loops.hpp"
#include "lib/wide.hpp"
#include "transpose.hpp"

namespace tare::simd {
namespace {

using raw::MatrixProduct;
using raw::MatrixView;
using raw::tile_rows;

template <class W>
constexpr Index panel_of = 2 * lanes<W>;

// Stores the part of a tile that lies inside c.
template <class W>
[[gnu::noinline]] void store_edge(const W* tile, Index rows, Index columns, W* c, Index c_row,
                                  const W* addend, Index addend_row) {
  for (Index i = 0; i < rows; ++i) {
    for_each_vector<W>(columns, [&](Index j, auto extent) {
      const Vec<W> sum = load(tile + i * panel_of<W> + j);
      store(c + i * c_row + j,
            addend != nullptr ? sum + load(addend + i * addend_row + j, extent) : sum, extent);
    });
  }
}

// With six rows, the twelve sums, a row of b and an element of a fill the registers.
template <int rows, class W>
[[gnu::always_inline]] inline void multiply_tile(const MatrixProduct<W>& p, const W* b, Index row,
                                                 Index column) {
  using V = Vec<W>;
  V sums[rows][2];
#pragma GCC unroll 6
  for (int i = 0; i < rows; ++i) sums[i][0] = sums[i][1] = V(W{0});
  const W* a = p.a.at(row);
#pragma GCC unroll 2
  for (Index k = p.k; k > 0; --k, a += p.a.column, b += p.b.row) {
    const V left = load(b);
    const V right = load(b + lanes<W>);
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
      const V factor(a[i * p.a.row]);
      sums[i][0] = fma(factor, left, sums[i][0]);
      sums[i][1] = fma(factor, right, sums[i][1]);
    }
  }
  const auto each = [&](const auto& body) {
#pragma GCC unroll 12
    for (int i = 0; i < 2 * rows; ++i) body(sums[i / 2][i % 2], i / 2, i % 2 * lanes<W>);
  };
  W* const c = p.c.at(row) + column;
  const W* const addend = p.addend.data != nullptr ? p.addend.at(row) + column : nullptr;
  if (p.n < column + panel_of<W>) {
    W tile[rows * panel_of<W>];
    each([&](V& sum, Index i, Index j) { store_lanes(tile + i * panel_of<W> + j, sum); });
    return store_edge(tile, rows, p.n - column, c, p.c.row, addend, p.addend.row);
  }
  if (addend != nullptr)
    each([&](V& sum, Index i, Index j) { sum = sum + load(addend + i * p.addend.row + j); });
  each([&](V& sum, Index i, Index j) { store_lanes(c + i * p.c.row + j, sum); });
}

// One row has too few sums in a panel to hide their latency, so it takes four panels at once.
template <class W>
[[gnu::always_inline]] inline void multiply_one_row(const MatrixProduct<W>& p, const W* b,
                                                    Index panel_stride, Index row, Index column) {
  using V = Vec<W>;
  V sums[8];
  for (V& sum : sums) sum = V(W{0});
  const W* a = p.a.at(row);
  for (Index k = p.k; k > 0; --k, a += p.a.column, b += p.b.row) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i)
      sums[i] = fma(V(*a), load(b + i / 2 * panel_stride + i % 2 * lanes<W>), sums[i]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) {
    const Index j = column + i * lanes<W>;
    store_lanes(p.c.at(row) + j,
                p.addend.data != nullptr ? sums[i] + load(p.addend.at(row) + j) : sums[i]);
  }
}

// The rows of a stay in the first-level cache while the panels of b stream past them.
template <int rows, class W>
[[gnu::always_inline]] inline void multiply_rows(const MatrixProduct<W>& p, Index row,
                                                 Index panel_stride, bool is_cold) {
  const W* b = p.b.data;
  Index column = 0;
  for (; rows == 1 && column + 4 * panel_of<W> <= p.n; column += 4 * panel_of<W>) {
    multiply_one_row(p, b, panel_stride, row, column);
    b += 4 * panel_stride;
  }
  for (; column < p.n; column += panel_of<W>, b += panel_stride) {
    if (rows == tile_rows && is_cold) {
#pragma GCC unroll 6
      for (int i = 0; i < rows; ++i) {
        prefetch(p.c.data, (row + i) * p.c.row + column + panel_of<W> - 1);
        if (p.a.column == 1) prefetch(p.a.data, (row + rows + i) * p.a.row + column);
      }
    }
    multiply_tile<rows>(p, b, row, column);
  }
}

template <class W>
[[gnu::always_inline]] inline void multiply_tiles(const MatrixProduct<W>& p, Index panel_stride,
                                                  bool is_cold) {
  Index row = 0;
  // Fewer than four rows cannot keep the multipliers busy, so eight are two fours.
  for (; row + 6 <= p.m && row + 8 != p.m; row += 6)
    multiply_rows<6>(p, row, panel_stride, is_cold);
  for (; row + 4 <= p.m; row += 4) multiply_rows<4>(p, row, panel_stride, is_cold);
  if (row + 3 == p.m) return multiply_rows<3>(p, row, panel_stride, is_cold);
  if (row + 2 == p.m) return multiply_rows<2>(p, row, panel_stride, is_cold);
  if (row + 1 == p.m) return multiply_rows<1>(p, row, panel_stride, is_cold);
}

template <class W>
[[gnu::flatten]] void multiply_block(const MatrixProduct<W>& given, Index panel_stride,
                                     bool is_cold) {
  const MatrixProduct<W> p = given;  // a copy that stores cannot alias
  multiply_tiles(p, panel_stride, is_cold);
}

// One row of a with four columns of b at a time, in eight independent sums.
template <class W>
[[gnu::flatten]] void dot_products(const MatrixProduct<W>& given) {
  using V = Vec<W>;
  constexpr int width = 4;
  const MatrixProduct<W> p = given;
  for (Index column = 0; column < p.n; column += width) {
    const W* b[width];
    for (int j = 0; j < width; ++j) b[j] = p.b.at(0, column + j < p.n ? column + j : column);
    for (Index row = 0; row < p.m; ++row) {
      const W* const a = p.a.at(row);
      V even[width];
      V odd[width];
      for (int j = 0; j < width; ++j) even[j] = odd[j] = V(W{0});
      const auto add = [&](V* sums, Index k, auto extent) {
        const V factor = load(a + k, extent);
#pragma GCC unroll 4
        for (int j = 0; j < width; ++j) sums[j] = fma(factor, load(b[j] + k, extent), sums[j]);
      };
      Index k = 0;
      for (; k + 2 * lanes<W> <= p.k; k += 2 * lanes<W>) {
        add(even, k, Whole{});
        add(odd, k + lanes<W>, Whole{});
      }
      if (k + lanes<W> <= p.k) {
        add(even, k, Whole{});
        k += lanes<W>;
      }
      if (k < p.k) add(odd, k, Tail{p.k - k});
#pragma GCC unroll 4
      for (int j = 0; j < width; ++j) {
        if (column + j >= p.n) break;
        const W sum = static_cast<W>(widen(even[j] + odd[j]).sum());
        *p.c.at(row, column + j) =
            p.addend.data != nullptr ? sum + *p.addend.at(row, column + j) : sum;
      }
    }
  }
}

// Packs `count` columns of a panel from rows of the transpose, which lie `pitch` apart.
template <class W>
void transpose_into_panel(const W* from, Index pitch, Index count, Index k, W* to) {
  Index done = 0;
#if defined(TARE_FOR_AVX2) || defined(TARE_FOR_AVX512)
  if constexpr (sizeof(W) == 4) {
    constexpr Index panel = panel_of<W>;
    const Index whole = k / 4 * 4;
    for (; done + 8 <= count; done += 8) {
      const W* const rows = from + done * pitch;
      for (Index j = 0; j < whole; j += 4) {
        __m256 v[4];  // row i in the low half, and row i + 4 in the high one
        for (Index i = 0; i < 4; ++i) {
          v[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(rows + i * pitch + j)),
                                      _mm_loadu_ps(rows + (i + 4) * pitch + j), 1);
        }
        const __m256 low[] = {_mm256_unpacklo_ps(v[0], v[1]), _mm256_unpacklo_ps(v[2], v[3])};
        const __m256 high[] = {_mm256_unpackhi_ps(v[0], v[1]), _mm256_unpackhi_ps(v[2], v[3])};
        W* const out = to + j * panel + done;
        _mm256_storeu_ps(out, _mm256_shuffle_ps(low[0], low[1], 0x44));
        _mm256_storeu_ps(out + panel, _mm256_shuffle_ps(low[0], low[1], 0xee));
        _mm256_storeu_ps(out + 2 * panel, _mm256_shuffle_ps(high[0], high[1], 0x44));
        _mm256_storeu_ps(out + 3 * panel, _mm256_shuffle_ps(high[0], high[1], 0xee));
      }
      for (Index j = whole; j < k; ++j) {
        for (Index i = 0; i < 8; ++i) to[j * panel + done + i] = rows[i * pitch + j];
      }
    }
  }
#endif
  if (done < count)
    raw::transpose(from + done * pitch, pitch, to + done, panel_of<W>, count - done, k);
}

template <class W>
[[gnu::flatten]] void pack_panels(MatrixView<const W> b, Index k, Index n, W* to) {
  constexpr Index width = panel_of<W>;
  const Index whole = n / width * width;
  W* const last = to + whole * k;
  for (Index i = 0; whole < n && i < k * width; i += lanes<W>) store_lanes(last + i, Vec<W>(W{0}));
  if (b.column != 1) {
    for (Index j = 0; j < n; j += width)
      transpose_into_panel(b.at(0, j), b.column, j < whole ? width : n - j, k, to + j * k);
    return;
  }
  // In bands of rows, so that both the reads and the writes are runs of cache lines.
  constexpr Index band = 8;
  for (Index top = 0; top < k; top += band) {
    const Index bottom = top + band < k ? top + band : k;
    for (Index j = 0; j < whole; j += width) {
      for (Index i = top; i < bottom; ++i) {
        prefetch(b.data, (i + band) * b.row + j);
        store_lanes(to + j * k + i * width, load(b.at(i) + j));
        store_lanes(to + j * k + i * width + lanes<W>, load(b.at(i) + j + lanes<W>));
      }
    }
    for (Index i = top; whole < n && i < bottom; ++i) {
      for_each_vector<W>(n - whole, [&](Index j, auto extent) {
        store_lanes(last + i * width + j, load(b.at(i) + whole + j, extent));
      });
    }
  }
}

template <class W>
[[gnu::flatten]] void pack_tiles(MatrixView<const W> a, Index m, Index k, W* to) {
  constexpr Index line = 64 / sizeof(W);
  constexpr Index ahead = 12;
  const Index whole = m / tile_rows * tile_rows;
  for (Index j = 0; j < k; ++j, to += tile_rows) {
    const W* const from = a.at(0, j);
    for (Index i = 0; i < m + line - 1; i += line) prefetch(from, ahead * a.column + i);
    for (Index i = 0; i < whole; i += tile_rows)
      std::memcpy(to + i * k, from + i, tile_rows * sizeof(W));
    for (Index i = 0; whole < m && i < tile_rows; ++i)
      to[whole * k + i] = whole + i < m ? from[whole + i] : 0;
  }
}

template <class W>
constexpr raw::BlockLoops<W> block_loops{panel_of<W>, pack_panels<W>, pack_tiles<W>,
                                         multiply_block<W>, dot_products<W>};

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::BlockLoops<float>&
tare::compiled_loops<tare::raw::BlockLoops<float>, tare::Isa::TARE_THIS_ISA>() noexcept {
  return simd::block_loops<float>;
}

template <>
const tare::raw::BlockLoops<double>&
tare::compiled_loops<tare::raw::BlockLoops<double>, tare::Isa::TARE_THIS_ISA>() noexcept {
  return simd::block_loops<double>;
}
