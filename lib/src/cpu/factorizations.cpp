// Each algorithm is split until it works on a band of a few rows or columns, which Eigen does. All
// between the bands is matrix products, which run on the CPU's widest vectors, as Eigen here
// cannot.
#include "factorizations.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>

#include "gemm.hpp"
#include "lib/pool.hpp"
#include "lib/storage.hpp"
#include "transpose.hpp"

namespace tare::raw {
namespace {

constexpr Index band = 16;
constexpr Index cholesky_block = 4 * band;

template <class W>
using RowMajor = Eigen::Map<Eigen::Matrix<W, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>,
                            Eigen::Unaligned, Eigen::OuterStride<>>;

template <class W>
RowMajor<W> mapped(MatrixView<W> x, Index rows, Index columns) {
  return {x.data, rows, columns, Eigen::OuterStride<>{x.row}};
}

Index first_half(Index size) { return round_up(size / 2, band); }

// Room for `count` elements, which a small matrix finds on the stack.
template <class W>
class Scratch {
 public:
  explicit Scratch(Index count)
      : large_{count > few ? allocate_buffer(static_cast<std::size_t>(count) * sizeof(W))
                           : nullptr} {}
  W* data() { return large_ ? static_cast<W*>(large_.get()) : small_; }

 private:
  static constexpr Index few = 4 * band * band;
  std::shared_ptr<void> large_;
  W small_[few];
};

template <class W>
MatrixView<const W> negated(MatrixView<const W> x, Index rows, Index columns, W* to) {
  if (x.column != 1) return negated(x.transposed(), columns, rows, to).transposed();
  for (Index i = 0; i < rows; ++i)
    std::transform(x.at(i), x.at(i, columns), to + i * columns, std::negate{});
  return {to, columns};
}

// c -= a b. The product can only add, so it is given the smaller factor negated.
template <class W>
void subtract_product(MatrixProduct<W> p) {
  if (p.k == 0) return;
  Scratch<W> scratch{std::min(p.m, p.n) * p.k};
  if (p.m < p.n) {
    p.a = negated(p.a, p.m, p.k, scratch.data());
  } else {
    p.b = negated(p.b, p.k, p.n, scratch.data());
  }
  p.addend = p.c.read_only();
  gemm(p);
}

// row = (row - weights · rows) / divisor, where there are `count` weights, `stride` apart.
template <class W>
[[gnu::flatten]] void eliminate(W* row, Index length, const W* weights, Index stride,
                                MatrixView<W> rows, Index count, W divisor) {
  using Line = Eigen::Matrix<W, 1, Eigen::Dynamic>;
  Eigen::Map<Line> result{row, length};
  const Eigen::Map<const Line, Eigen::Unaligned, Eigen::InnerStride<>> factors{
      weights, count, Eigen::InnerStride<>{stride}};
  result = (result - factors.lazyProduct(mapped(rows, count, length))) / divisor;
}

// Forward or back substitution. `upper` is of t as it is viewed.
template <class W>
void substitute(MatrixView<const W> t, bool upper, bool unit, MatrixView<W> b, Index n, Index k) {
  if (n <= band) {
    for (Index known = unit ? 1 : 0; known < n; ++known) {
      const Index i = upper ? n - 1 - known : known;
      const Index first = upper && known > 0 ? i + 1 : 0;
      eliminate(b.at(i), k, t.at(i, first), t.column, b.from(first), known,
                unit ? W{1} : *t.at(i, i));
    }
    return;
  }
  const Index size = first_half(n);
  const Index early = upper ? n - size : 0;
  const Index late = upper ? 0 : size;
  substitute(t.from(early, early), upper, unit, b.from(early), size, k);
  subtract_product<W>(
      {n - size, k, size, t.from(late, early), b.from(early).read_only(), b.from(late)});
  substitute(t.from(late, late), upper, unit, b.from(late), n - size, k);
}

// Gaussian elimination on a band, whose columns are the rows of `columns`.
template <class W>
[[gnu::flatten]] void factor_band(RowMajor<W> columns, Index* pivots) {
  for (Index j = 0; j < columns.rows(); ++j) {
    Eigen::Index pivot = 0;
    columns.row(j).tail(columns.cols() - j).cwiseAbs().maxCoeff(&pivot);
    pivots[j] = j + pivot;
    if (pivot != 0) columns.col(j).swap(columns.col(j + pivot));
    const Index below = columns.cols() - j - 1;
    auto multipliers = columns.row(j).tail(below);
    if (const W divisor = columns(j, j); divisor != 0) multipliers /= divisor;
    for (Index later = j + 1; later < columns.rows(); ++later)
      columns.row(later).tail(below) -= columns(later, j) * multipliers;
  }
}

template <class W>
void swap_rows(MatrixView<W> x, Index i, Index j, Index length) {
  if (i != j) std::swap_ranges(x.at(i), x.at(i, length), x.at(j));
}

// Toledo's recursive LU, on `width` columns from `first`.
template <class W>
void factor_columns(MatrixView<W> a, Index n, Index first, Index width, Index* pivots) {
  const MatrixView<W> corner = a.from(first, first);
  const Index height = n - first;
  if (width <= band) {
    Scratch<W> columns{width * height};
    transpose(corner.data, n, columns.data(), height, height, width);
    factor_band(mapped<W>({columns.data(), height}, width, height), pivots + first);
    for (Index i = first; i < first + width; ++i) {
      pivots[i] += first;
      if (width < n) swap_rows(a, i, pivots[i], n);
    }
    return transpose(columns.data(), height, corner.data, n, width, height);
  }
  const Index left = first_half(width);
  factor_columns(a, n, first, left, pivots);
  substitute(corner.read_only(), false, true, corner.from(0, left), left, width - left);
  subtract_product<W>({height - left, width - left, left, corner.from(left).read_only(),
                       corner.from(0, left).read_only(), corner.from(left, left)});
  factor_columns(a, n, first + left, width - left, pivots);
}

// The first rows of U in a = Uᵀ U, a block at a time. Returns how many had a positive pivot.
template <class W>
Index factor_rows(MatrixView<W> a, Index rows, Index columns) {
  if (rows <= band) {
    for (Index i = 0; i < rows; ++i) {
      W square = *a.at(i, i);
      for (Index j = 0; j < i; ++j) square -= *a.at(j, i) * *a.at(j, i);
      if (!(square > 0)) return i;
      *a.at(i, i) = std::sqrt(square);
      eliminate(a.at(i, i + 1), columns - i - 1, a.at(0, i), a.row, a.from(0, i + 1), i,
                *a.at(i, i));
    }
    return rows;
  }
  const Index block = rows > cholesky_block ? cholesky_block : band;
  for (Index top = 0; top < rows; top += block) {
    const Index height = std::min(block, rows - top);
    const MatrixView<const W> above = a.from(0, top).read_only();
    subtract_product<W>({height, columns - top, top, above.transposed(), above, a.from(top, top)});
    const Index done = factor_rows(a.from(top, top), height, columns - top);
    if (done < height) return top + done;
  }
  return rows;
}

}  // namespace

template <class W>
void Factorizations<W>::lu(W* a, Index n, Index* pivots) {
  factor_columns<W>({a, n}, n, 0, n, pivots);
}

template <class W>
void Factorizations<W>::solve_triangular(const W* a, const Triangle& triangle, MatrixView<W> b,
                                         Index n, Index k) {
  substitute(Factor<W>{a, triangle.transposed}.view(n, n), triangle.upper != triangle.transposed,
             triangle.unit, b, n, k);
}

template <class W>
void Factorizations<W>::lu_solve(const W* lu, const Index* pivots, bool transposed, MatrixView<W> b,
                                 Index n, Index k) {
  for (Index i = 0; !transposed && i < n; ++i) swap_rows(b, i, pivots[i], k);
  for (const bool upper : {transposed, !transposed})
    solve_triangular(lu, {upper, !upper, transposed}, b, n, k);
  for (Index i = n - 1; transposed && i >= 0; --i) swap_rows(b, i, pivots[i], k);
}

template <class W>
Index Factorizations<W>::cholesky(const W* a, Index n, bool upper, W* factor) {
  Scratch<W> scratch{upper ? 0 : n * n};
  W* const u = upper ? factor : scratch.data();
  transpose(a, n, u, n, n, n);
  std::transform(a, a + n * n, u, u, [](W x, W mirrored) { return x / 2 + mirrored / 2; });
  const Index done = factor_rows<W>({u, n}, n, n);
  for (Index i = 1; i < n; ++i) std::fill_n(u + i * n, i, W{0});
  if (!upper) transpose(u, n, factor, n, n, n);
  return done < n ? done + 1 : 0;
}

template <class W>
W Factorizations<W>::determinant(const W* lu, const Index* pivots, Index n, Determinant form) {
  double product = 1;
  double logarithm = 0;
  const bool is_log = form == Determinant::log || form == Determinant::log_abs;
  for (Index i = 0; i < n; ++i) {
    const double pivot = pivots[i] == i ? lu[i * n + i] : -lu[i * n + i];
    product *= form == Determinant::value ? pivot : pivot > 0 ? 1 : pivot < 0 ? -1 : pivot;
    if (is_log) logarithm += std::log(std::abs(pivot));
  }
  if (form == Determinant::log && product < 0) return std::numeric_limits<W>::quiet_NaN();
  return static_cast<W>(is_log ? logarithm : product + 0.0);  // never -0
}

template <class W>
Index Factorizations<W>::first_zero(const W* a, Index n) {
  Index i = 0;
  while (i < n && a[i * n + i] != 0) ++i;
  return i;
}

template <class W>
void Factorizations<W>::replace_zero_pivots(W* lu, Index n) {
  W largest = 0;
  for (Index i = 0; i < n; ++i) {
    for (Index j = i; j < n; ++j) largest = std::max(largest, std::abs(lu[i * n + j]));
  }
  for (Index i = 0; i < n; ++i) {
    if (lu[i * n + i] == 0)
      lu[i * n + i] = std::numeric_limits<W>::epsilon() * (largest > 0 ? largest : 1);
  }
}

template <class W>
void Factorizations<W>::write_identity(W* a, Index n) {
  std::fill_n(a, n * n, W{0});
  for (Index i = 0; i < n; ++i) a[i * n + i] = 1;
}

template struct Factorizations<float>;
template struct Factorizations<double>;

}  // namespace tare::raw
