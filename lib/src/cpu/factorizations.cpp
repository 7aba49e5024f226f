// Each algorithm is split until it works on a band of a few rows or columns, which Eigen does. All
// between the bands is matrix products, which run on the CPU's widest vectors, as Eigen here
// cannot.
#include "factorizations.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "gemm.hpp"
#include "lib/pool.hpp"
#include "lib/storage.hpp"
#include "transpose.hpp"

namespace tare::raw {
namespace {

constexpr Index band = 16;
constexpr Index cholesky_block = 4 * band;

// Up to so many columns, Eigen takes longer to set up its vectors than plain loops take in all.
constexpr Index few_columns = 8;
constexpr Index small_matrix = 12;

template <Index size>
using Fixed = std::integral_constant<Index, size>;

// Calls `body` with a size from 1 to `most` as a constant, so that its loops are unrolled.
template <Index most, class Body>
[[gnu::flatten]] void with_fixed(Index size, const Body& body) {
  if constexpr (most > 1) {
    if (size < most) return with_fixed<most - 1>(size, body);
  }
  body(Fixed<most>{});
}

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

template <class W, class Rows, class Columns>
void substitute_small(MatrixView<const W> t, bool upper, bool unit, MatrixView<W> b, Rows rows,
                      Columns k) {
  const Index n = rows;
  if (upper) {  // read from its far corner, it is a lower one
    t = {t.at(n - 1, n - 1), -t.row, -t.column};
    b = {b.at(n - 1), -b.row};
  }
  W x[band][Columns::value];  // unlike b, it can stay in registers
#pragma GCC unroll 4
  for (Index i = 0; i < n; ++i) {
    for (Index c = 0; c < k; ++c) x[i][c] = b.at(i)[c];
    for (Index j = 0; j < i; ++j) {
      for (Index c = 0; c < k; ++c) x[i][c] -= *t.at(i, j) * x[j][c];
    }
    const W divisor = *t.at(i, i);
    for (Index c = 0; !unit && c < k; ++c) x[i][c] /= divisor;
    for (Index c = 0; c < k; ++c) b.at(i)[c] = x[i][c];
  }
}

// Forward or back substitution. `upper` is of t as it is viewed.
template <class W>
void substitute(MatrixView<const W> t, bool upper, bool unit, MatrixView<W> b, Index n, Index k) {
  if (n <= band && k <= few_columns)
    return with_fixed<few_columns>(
        k, [&](auto columns) { substitute_small(t, upper, unit, b, n, columns); });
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

// The same on the whole of a small matrix.
template <class W, class Size>
void factor_small(W* a, Size size, Index* pivots) {
  const Index n = size;
#pragma GCC unroll 8
  for (Index j = 0; j < n; ++j) {
    Index pivot = j;
    W largest = std::abs(a[j * n + j]);
    for (Index i = j + 1; i < n; ++i) {
      pivot = std::abs(a[i * n + j]) > largest ? i : pivot;
      largest = std::max(largest, std::abs(a[i * n + j]));
    }
    pivots[j] = pivot;
    for (Index c = 0; c < n; ++c) std::swap(a[j * n + c], a[pivot * n + c]);
    const W divisor = largest != 0 ? a[j * n + j] : 1;
    for (Index i = j + 1; i < n; ++i) {
      const W multiplier = a[i * n + j] /= divisor;
      for (Index c = j + 1; c < n; ++c) a[i * n + c] -= multiplier * a[j * n + c];
    }
  }
}

template <class W, class Size>
void swap_rows(MatrixView<W> x, Index i, Index j, Size length) {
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

template <class W>
void solve_permuted(const W* lu, const Index* pivots, bool transposed, MatrixView<W> b, auto n,
                    auto k, const auto& substitution) {
  const MatrixView<const W> t = Factor<W>{lu, transposed}.view(n, n);
  for (Index i = 0; !transposed && i < n; ++i) swap_rows(b, i, pivots[i], k);
  substitution(t, false, !transposed, b, n, k);
  substitution(t, true, transposed, b, n, k);
  for (Index i = n - 1; transposed && i >= 0; --i) swap_rows(b, i, pivots[i], k);
}

template <bool transposed, class W>
[[gnu::flatten]] void solve_tiny(const W* lu, const Index* pivots, W* b, Index pitch, Index n,
                                 Index k) {
  with_fixed<tiny_matrix>(n, [&](auto rows) {
    with_fixed<tiny_matrix>(k, [&](auto columns) {
      solve_permuted<W>(lu, pivots, transposed, {b, pitch}, rows, columns,
                        [](auto... given) { substitute_small(given...); });
    });
  });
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
  if (n <= few_columns)
    return with_fixed<few_columns>(n, [&](auto size) { factor_small(a, size, pivots); });
  if (n <= small_matrix) return factor_small(a, n, pivots);
  factor_columns<W>({a, n}, n, 0, n, pivots);
}

template <class W>
void Factorizations<W>::solve_triangular(const W* a, const Triangle& triangle, W* b, Index pitch,
                                         Index n, Index k) {
  substitute<W>(Factor<W>{a, triangle.transposed}.view(n, n), triangle.upper != triangle.transposed,
                triangle.unit, {b, pitch}, n, k);
}

template <class W>
void Factorizations<W>::lu_solve(const W* lu, const Index* pivots, bool transposed, W* b,
                                 Index pitch, Index n, Index k) {
  if (n <= tiny_matrix && k <= tiny_matrix) {
    return transposed ? solve_tiny<true>(lu, pivots, b, pitch, n, k)
                      : solve_tiny<false>(lu, pivots, b, pitch, n, k);
  }
  solve_permuted<W>(lu, pivots, transposed, {b, pitch}, n, k, substitute<W>);
}

template <class W>
void Factorizations<W>::tiny_inverse_gradient(const W* y, const W* dy, Index n, W* da) {
  with_fixed<tiny_matrix>(n, [&]<class Size>(Size) {
    using Matrix = Eigen::Matrix<W, Size::value, Size::value, Eigen::RowMajor>;
    const Matrix transposed = Eigen::Map<const Matrix>{y}.transpose();
    const Matrix left = transposed.lazyProduct(Eigen::Map<const Matrix>{dy});
    Eigen::Map<Matrix>{da} = -left.lazyProduct(transposed);
  });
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
  // It is product * 2^exponent, so that nothing overflows on the way.
  double product = 1;
  Index exponent = 0;
  const auto in_range = [&](double x) {
    if (!std::isfinite(x) || (std::abs(x) > 0x1p-500 && std::abs(x) < 0x1p500)) return x;
    int power = 0;
    x = std::frexp(x, &power);
    exponent += power;
    return x;
  };
  for (Index i = 0; i < n; ++i)
    product = in_range(product * in_range(pivots[i] == i ? lu[i * n + i] : -lu[i * n + i]));
  product += 0.0;  // never -0
  if (form == Determinant::sign)
    return product > 0 ? 1 : product < 0 ? -1 : static_cast<W>(product);
  if (form == Determinant::value)
    return static_cast<W>(exponent == 0 ? product : std::scalbln(product, exponent));
  return static_cast<W>(std::log(form == Determinant::log ? product : std::abs(product)) +
                        static_cast<double>(exponent) * std::numbers::ln2);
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
