#include "reduce_loops.hpp"
#include "elementary.hpp"
#include "line_tiles.hpp"
#include "nan.hpp"

namespace tare::simd {
namespace {

using raw::Fold, raw::FoldInput;
using Totals = PerLine<double>;

template <class W>
Wide<W> times(const Wide<W>& a, const Wide<W>& b) {
  return Wide<W>::from([&](Index i) { return a.part[i] * b.part[i]; });
}

// Multiplies terms in f64.
template <class W>
struct LineProduct : LineSum<W> {
  using Partial = Wide<W>;

  static Partial start() { return Partial::all(1); }
  static Partial merge(const Partial& a, const Partial& b) { return times(a, b); }

  static double across(const Partial& a) {
    double values[lanes<W>];
    a.write(values);
    double product = 1;
    for (const double value : values) product *= value;
    return product;
  }

  template <class Extent>
  static Partial padded(Vec<W> v, Extent extent) {
    return widen(pad(v, Vec<W>(W{1}), extent));
  }
};

template <class V>
V where_tied(V x, V centre, V value) {
  return select((x == centre) || is_nan(x), value, splat<V>(0));
}

template <class T, class Tile>
void fold_values(Fold fold, const Tile& tile, const T* x, Totals& totals) {
  using W = Work<T>;
  if (fold == Fold::sum && std::is_same_v<Tile, RowTile> && tile.length <= 5) {
    // Adding across a vector would cost more than such a row does.
    totals.set(tile.count, [](Index) { return 0; });
    for (Index j = 0; j < tile.length; ++j) {
      tile.each_line([&](Index i, Index row, Index) { totals[i] += static_cast<W>(x[row + j]); });
    }
    return;
  }
  if (fold == Fold::product && std::is_same_v<Tile, RowTile> && tile.length <= 12) {
    const auto multiply = [&](Index length) {
      tile.each_line([&](Index i, Index row, Index) {
        double product = static_cast<W>(x[row]);
        for (Index j = 1; j < length; ++j) product *= static_cast<W>(x[row + j]);
        totals[i] = product;
      });
    };
    // The shortest are unrolled.
    if (tile.length == 2) return multiply(2);
    if (tile.length == 3) return multiply(3);
    return tile.length == 4 ? multiply(4) : multiply(tile.length);
  }
  if (fold == Fold::sum)
    return tile.fold(LineSum<W>{}, totals, [&](auto at) { return at.read_wide(x); });
  if (fold == Fold::product)
    return tile.fold(LineProduct<W>{}, totals, [&](auto at) { return at.read(x); });
  const W sign = fold == Fold::max ? 1 : -1;  // min(x) = -max(-x)
  PerLine<W> largest;
  tile.fold(LineMax<W>{}, largest, [&](auto at) { return at.read(x) * Vec<W>(sign); });
  totals.set(tile.count, [&](Index i) { return largest[i] * sign; });
}

template <class W, class Tile>
void fold_terms(Fold fold, const Tile& tile, const W* x, const Totals& centres, Totals& totals) {
  if (fold == Fold::squares) {
    return tile.fold(LineSum<W>{}, totals, [&](auto at) {
      const Wide<W> deviation = at.read_wide(x) - at.wide_of(centres);
      return times(deviation, deviation);
    });
  }
  PerLine<W> centre;
  centre.set(tile.count, [&](Index i) { return centres[i]; });
  if (fold == Fold::ties) {
    return tile.fold(LineSum<W>{}, totals,
                     [&](auto at) { return where_tied(at.read(x), at.of(centre), Vec<W>(W{1})); });
  }
  tile.fold(LineSum<W>{}, totals,
            [&](auto at) { return full_range::exp(below_largest(at.read(x), at.of(centre))); });
}

template <class Tile>
[[gnu::flatten, gnu::noinline]] void fold_tile(const FoldInput& in, const Tile tile,
                                               const Totals& centres, Totals& totals) {
  if (in.centres == nullptr) {
    with_floating(in.dtype, [&]<class T>(T) {
      fold_values(in.fold, tile, static_cast<const T*>(in.x), totals);
    });
  } else {
    with_work_type(in.dtype, [&]<class W>(W) {
      fold_terms(in.fold, tile, static_cast<const W*>(in.x), centres, totals);
    });
  }
}

double merged(Fold fold, double a, double b) {
  if (fold == Fold::product) return a * b;
  if (fold != Fold::max && fold != Fold::min) return a + b;
  return __builtin_isnan(b) || (fold == Fold::max ? b > a : b < a) ? b : a;
}

// A few columns would leave lanes empty, so groups of rows are read as one wider row.
void fold_few_columns(const FoldInput& in, const ColumnTile& tile, Totals& centres,
                      Totals& totals) {
  const Index width = tile.count;
  const Index group = width < 4 ? 2 * lanes<float> : lanes<float>;
  const Index groups = tile.length / group;
  const Index rest = tile.length % group * width;
  if (in.centres != nullptr) {
    for (Index i = width; i < group * width; ++i) centres[i] = centres[i - width];
  }
  fold_tile(in, ColumnTile{tile.origin, group * width, groups, group * width}, centres, totals);
  Totals last;
  fold_tile(in, ColumnTile{tile.origin + groups * group * width, rest, 1, rest}, centres, last);
  for (Index i = 0; i < rest; ++i) totals[i] = merged(in.fold, totals[i], last[i]);
  for (Index i = group * width - 1; i >= width; --i)
    totals[i - width] = merged(in.fold, totals[i - width], totals[i]);
}

[[gnu::noinline]] void write_results(Totals& totals, Index count, double divisor, DType dtype,
                                     void* results, Index first) {
  if (divisor != 1) {
    for (Index i = 0; i < count; ++i) totals[i] /= divisor;
  }
  with_floating(dtype, [&]<class T>(T) {
    T* const y = static_cast<T*>(results) + first;
    for (Index i = 0; i < count; ++i) y[i] = T(static_cast<Work<T>>(totals[i]));
  });
}

void fold(const FoldInput& in, Index begin, Index end, double divisor, DType result_dtype,
          void* results) {
  for_each_tile(in.lines, begin, end, tile_lines, [&]<class Tile>(const Tile& tile, Index first) {
    Totals centres;
    Totals totals;
    centres.set(in.centres != nullptr ? tile.count : 0,
                [&](Index i) { return in.centres[first + i]; });
    if constexpr (std::is_same_v<Tile, ColumnTile>) {
      const bool has_few = tile.count == tile.stride && tile.count == tile.width &&
                           tile.count < 2 * lanes<float> && tile.length >= 32 * lanes<float>;
      has_few ? fold_few_columns(in, tile, centres, totals) : fold_tile(in, tile, centres, totals);
    } else {
      fold_tile(in, tile, centres, totals);
    }
    write_results(totals, tile.count, divisor, result_dtype, results, first);
  });
}

template <class W, class Tile>
void spread_tile(Fold fold, const Tile& tile, const W* x, const Totals& centres,
                 const Totals& scales, W* dx) {
  if (fold == Fold::squares) {
    return tile.each(W{}, [&](auto at) {
      at.write(dx, narrow(times(at.read_wide(x) - at.wide_of(centres), at.wide_of(scales))));
    });
  }
  PerLine<W> centre;
  PerLine<W> scale;
  centre.set(tile.count, [&](Index i) { return centres[i]; });
  if (fold == Fold::ties) {
    scale.set(tile.count, [&](Index i) { return scales[i]; });
    return tile.each(
        W{}, [&](auto at) { at.write(dx, where_tied(at.read(x), at.of(centre), at.of(scale))); });
  }
  // A line that is all -infinity has no gradient.
  scale.set(tile.count, [&](Index i) { return centres[i] == -__builtin_inf() ? 0 : scales[i]; });
  tile.each(W{}, [&](auto at) {
    at.write(dx, full_range::exp(below_largest(at.read(x), at.of(centre))) * at.of(scale));
  });
}

[[gnu::flatten]] void spread(const FoldInput& in, Index begin, Index end, const void* dy,
                             const double* totals, double divisor, void* dx) {
  with_work_type(in.dtype, [&]<class W>(W) {
    for_each_tile(in.lines, begin, end, tile_lines, [&](const auto tile, Index first) {
      Totals centres;
      Totals scales;
      centres.set(tile.count, [&](Index i) { return in.centres[first + i]; });
      scales.set(tile.count, [&](Index i) {
        return static_cast<const W*>(dy)[first + i] / (totals ? totals[first + i] : divisor);
      });
      spread_tile(in.fold, tile, static_cast<const W*>(in.x), centres, scales, static_cast<W*>(dx));
    });
  });
}

[[gnu::flatten]] void add_logarithm(const double* centres, const double* totals, Index count,
                                    DType dtype, void* y) {
  for (Index first = 0; first < count; first += tile_lines) {
    const Index length = least(count - first, tile_lines);
    Totals sums;
    for_each_vector<double>(length, [&](Index i, auto extent) {
      store_lanes(sums.values + i, load(centres + first + i, extent) +
                                       full_range::log(load(totals + first + i, extent)));
    });
    write_results(sums, length, 1, dtype, y, first);
  }
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::ReduceLoops&
tare::compiled_loops<tare::raw::ReduceLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::ReduceLoops table{simd::fold, simd::spread, simd::add_logarithm};
  return table;
}
