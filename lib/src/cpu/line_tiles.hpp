// Walking a few lines at a time, so that a kernel along an axis is written once for rows and for
// columns. A vector holds neighbours in memory: elements of one row, or one each of several
// columns.
#pragma once

#include "lib/wide.hpp"
#include "lines.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {

/// The most lines in a tile.
inline constexpr Index tile_lines = 2048;

inline Index least(Index a, Index b) { return a < b ? a : b; }

/// A value for each line of a tile, and then padding, so that it is read in whole vectors.
template <class T>
struct PerLine {
  alignas(64) T values[tile_lines + lanes<float>];

  T& operator[](Index line) { return values[line]; }
  T operator[](Index line) const { return values[line]; }

  template <class Value>
  void set(Index count, const Value& value) {
    for (Index i = 0; i < count; ++i) values[i] = static_cast<T>(value(i));
    for (Index i = 0; i < lanes<float>; ++i) values[count + i] = 0;
  }
};

/// Where one vector lies in a tile.
template <class W, bool in_row, class Extent>
struct TileCursor {
  Index offset;
  Index line;
  Index position;
  Extent extent;

  template <class T>
  Vec<W> read(const T* x) const {
    return load(x + offset, extent);
  }
  template <class T>
  Wide<W> read_wide(const T* x) const {
    return load_wide(x + offset, extent);
  }
  void write(W* y, Vec<W> v) const { store(y + offset, v, extent); }

  /// Starts fetching this place of x, or the one `ahead` of it, for a later pass.
  void fetch(const W* x, Index ahead = 0) const { prefetch(x, offset + ahead); }

  /// For each lane, the value of its line, or of its position along the line.
  Vec<W> of(const PerLine<W>& each) const {
    return in_row ? Vec<W>(each[line]) : load_lanes(each.values + line);
  }
  Wide<W> wide_of(const PerLine<double>& each) const {
    return in_row ? Wide<W>::all(each[line]) : Wide<W>::read(each.values + line);
  }
  Vec<W> of_position(const W* each) const {
    return in_row ? load(each + position, extent) : Vec<W>(each[position]);
  }
};

/// Adds up terms in f64.
template <class W>
struct LineSum {
  using Partial = Wide<W>;

  static Partial start() { return Partial::all(0); }
  static Partial merge(const Partial& a, const Partial& b) { return a + b; }
  static double across(const Partial& a) { return a.sum(); }
  static Partial read(const double* from) { return Partial::read(from); }
  static void write(double* to, const Partial& a) { a.write(to); }

  template <class Extent>
  static Partial padded(Vec<W> v, Extent extent) {
    return widen(pad(v, Vec<W>(W{0}), extent));
  }
  static Partial padded(const Partial& v, Whole) { return v; }
  static Partial padded(const Partial& v, Tail tail) {
    return Partial::from([&](Index i) {
      return pad(v.part[i], Vec<double>(0.0), Tail{tail.count - i * lanes<double>});
    });
  }
};

/// Finds the largest term. NaN wins.
template <class W>
struct LineMax {
  using Partial = Vec<W>;

  static Partial start() { return Partial(static_cast<W>(-__builtin_inf())); }
  static Partial read(const W* from) { return load_lanes(from); }
  static void write(W* to, Partial a) { store_lanes(to, a); }

  static Partial merge(Partial a, Partial b) {
#if defined(TARE_FOR_AVX2)
    if constexpr (sizeof(W) == 4) return select(b == b, Partial(_mm256_max_ps(b, a)), b);
#endif
    return select(b == b, select(b > a, b, a), b);
  }

  static W across(Partial a) {
#if defined(TARE_FOR_AVX512)
    if constexpr (sizeof(W) == 4) {
      if (_mm512_cmp_ps_mask(a, a, _CMP_UNORD_Q) == 0) return _mm512_reduce_max_ps(a);
    }
#elif defined(TARE_FOR_AVX2)
    if constexpr (sizeof(W) == 4) {
      a = merge(a, _mm256_permute2f128_ps(a, a, 1));
      a = merge(a, _mm256_permute_ps(a, 0x4e));
      return _mm256_cvtss_f32(merge(a, _mm256_permute_ps(a, 0xb1)));
    }
#endif
    W values[lanes<W>];
    store_lanes(values, a);
    W result = values[0];
    for (const W value : values) result = value > result || __builtin_isnan(value) ? value : result;
    return result;
  }

  template <class Extent>
  static Partial padded(Partial v, Extent extent) {
    return pad(v, start(), extent);
  }
};

/// Both kinds of tile have `count` lines, the first of which starts at `origin`.
/// - `each` calls `body(cursor)` on vectors that cover the tile, and overlap if it `may_repeat`.
/// - `to_next` is how far on the next tile is likely to start.
/// - `each_line` calls `body(line, offset of its first element, stride)`.
/// - `fold` merges `term(cursor)` along each line, by a `LineSum` or a `LineMax`.
struct RowTile {
  Index origin;
  Index count;
  Index length;
  Index pitch;

  Index to_next() const { return count * pitch; }

  template <class Body>
  void each_line(const Body& body) const {
    for (Index line = 0; line < count; ++line) body(line, origin + line * pitch, Index{1});
  }

  template <class W, class Extent>
  TileCursor<W, true, Extent> cursor(Index line, Index position, Extent extent) const {
    return {origin + line * pitch + position, line, position, extent};
  }

  template <class W, class Body>
  void each(W, const Body& body, bool may_repeat = true) const {
    for (Index line = 0; line < count; ++line) {
      cover_with_vectors<W>(length, may_repeat,
                            [&](Index i, auto extent) { body(cursor<W>(line, i, extent)); });
    }
  }

  template <template <class> class How, class W, class Result, class Term>
  void fold(How<W> how, PerLine<Result>& results, const Term& term) const {
    results.set(count, [&](Index line) {
      const auto at = [&](Index i, auto extent) {
        return how.padded(term(cursor<W>(line, i, extent)), extent);
      };
      auto even = how.start();
      auto odd = how.start();  // two chains, so that neither waits for the last merge
      Index i = 0;
      for (; i + 2 * lanes<W> <= length; i += 2 * lanes<W>) {
        even = how.merge(even, at(i, Whole{}));
        odd = how.merge(odd, at(i + lanes<W>, Whole{}));
      }
      if (i + lanes<W> <= length) {
        even = how.merge(even, at(i, Whole{}));
        i += lanes<W>;
      }
      if (i < length) odd = how.merge(odd, at(i, Tail{length - i}));
      return how.across(how.merge(even, odd));
    });
  }
};

/// Its lines come in blocks of `width` neighbours, and the blocks are `pitch` apart.
struct ColumnTile {
  Index origin;
  Index count;
  Index length;
  Index stride;
  Index width = count;
  Index pitch = 0;

  Index to_next() const { return width < stride ? width : count / width * pitch; }

  template <class Body>
  void each_line(const Body& body) const {
    for (Index first = 0, block = origin; first < count; first += width, block += pitch) {
      for (Index i = 0; i < width; ++i) body(first + i, block + i, stride);
    }
  }

  template <class W, class Body>
  void each(W, const Body& body, bool may_repeat = true) const {
    for (Index first = 0, block = origin; first < count; first += width, block += pitch) {
      for (Index row = 0; row < length; ++row) {
        cover_with_vectors<W>(width, may_repeat, [&]<class Extent>(Index i, Extent extent) {
          body(TileCursor<W, false, Extent>{block + row * stride + i, first + i, row, extent});
        });
      }
    }
  }

  // A block's last vector of results runs over into the next block's, which come later.
  template <template <class> class How, class W, class Result, class Term>
  void fold(How<W> how, PerLine<Result>& results, const Term& term) const {
    constexpr Index band = 8;  // rows at a time, to stay close to memory order
    for (Index first = 0, block = origin; first < count; first += width, block += pitch) {
      for (Index top = 0; top < length; top += band) {
        const Index bottom = least(top + band, length);
        for_each_vector<W>(width, [&]<class Extent>(Index i, Extent extent) {
          auto partial = top == 0 ? how.start() : how.read(results.values + first + i);
          for (Index row = top; row < bottom; ++row) {
            const TileCursor<W, false, Extent> at{block + row * stride + i, first + i, row, extent};
            partial = how.merge(partial, how.padded(term(at), extent));
          }
          how.write(results.values + first + i, partial);
        });
      }
    }
  }
};

/// Calls `body(tile, number of its first line)` on tiles that cover lines `begin` to `end - 1`.
/// Small blocks are taken together, and a large one `widest` columns at a time.
template <class Body>
void for_each_tile(const raw::Lines& lines, Index begin, Index end, Index widest,
                   const Body& body) {
  constexpr Index cached = 2048;  // elements that stay in L1 between the passes of a kernel
  const Index inner = lines.inner;
  const Index blocks = least(cached / (lines.length * inner) + 1, widest / inner);
  if (inner == 1) {
    for (Index line = begin; line < end; line += blocks)
      body(RowTile{line * lines.pitch, least(blocks, end - line), lines.length, lines.pitch}, line);
    return;
  }
  for (Index line = begin; line < end;) {
    const Index column = line % inner;
    const Index width = least(least(inner - column, end - line), widest);
    const Index count = width < inner ? width : least(blocks, (end - line) / inner) * inner;
    body(ColumnTile{line / inner * lines.pitch + column, count, lines.length, inner, width,
                    lines.pitch},
         line);
    line += count;
  }
}

/// Calls `body(W{})` with the type of f32 or f64.
template <class Body>
[[gnu::always_inline]] inline void with_work_type(DType dtype, const Body& body) {
  dtype == DType::f64 ? body(double{}) : body(float{});
}

/// x - largest, where infinities that are the largest count as equal.
template <class V>
V below_largest(V x, V largest) {
  return zero_where(x == largest, x - largest);
}

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
