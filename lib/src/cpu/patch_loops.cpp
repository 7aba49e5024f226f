#include "patch_loops.hpp"

#include "lib/lanes.hpp"

namespace tare::simd {
namespace {

using raw::PatchProduct, raw::SampleGrid;
using V = Vec<float>;
constexpr Index width = lanes<float>;

Index lesser(Index a, Index b) { return a < b ? a : b; }

// Stores the part of a tile that lies inside c.
[[gnu::noinline, gnu::flatten]] void store_edge(const PatchProduct& p, const float* tile,
                                                Index pitch, float* c, Index rows, Index columns) {
  for (Index i = 0; i < rows; ++i, tile += pitch, c += p.c_row) {
    for_each_vector<float>(columns, [&](Index j, auto extent) {
      store(c + j, p.accumulate ? load(tile + j) + load(c + j, extent) : load(tile + j), extent);
    });
  }
}

// How far the prefetching has come.
struct Prefetched {
  Index row = 0;
  Index column = 0;
};

// Some columns of up to `rows` rows, a tile at a time. Rows past the last repeat it.
template <int rows, int vectors>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const PatchProduct& p, Prefetched& done,
                                                    Index row, Index begin, Index end) {
  const Index count = lesser(rows, p.rows - row);
  const Index a_column = p.a_column;
  const Index b_row = p.b_row;
  const Index c_row = p.c_row;
  Index offsets[rows];
  for (int i = 0; i < rows; ++i) offsets[i] = i == 0 ? 0 : lesser(i, count - 1) * p.a_row;

  for (Index column = begin; column < end; column += vectors * width) {
    V sums[rows][vectors];
    const auto for_each_sum = [&](const auto& body) {
#pragma GCC unroll 12
      for (int n = 0; n < rows * vectors; ++n)
        body(sums[n / vectors][n % vectors], Index{n / vectors}, n % vectors * width);
    };
    for_each_sum([](V& sum, Index, Index) { sum = V(0.F); });
    const float* a = p.a + row * p.a_row;
    const float* b = p.b + column;
    const auto step = [&] {
      V right[vectors];
#pragma GCC unroll 3
      for (int j = 0; j < vectors; ++j) right[j] = load(b + j * width);
#pragma GCC unroll 8
      for (int i = 0; i < rows; ++i) {
        const V left(a[offsets[i]]);
#pragma GCC unroll 3
        for (int j = 0; j < vectors; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
      }
      a += a_column;
      b += b_row;
    };
    Index k = p.depth;
    for (; k >= 4 && done.row < p.upcoming.rows; k -= 4) {
      prefetch(p.upcoming.data, done.row * p.upcoming.pitch + done.column);
      done.column += raw::floats_in_a_line;
      if (done.column >= p.upcoming.length) done = {done.row + 1, 0};
#pragma GCC unroll 2
      for (int i = 0; i < 4; ++i) step();
    }
#pragma GCC unroll 2
    for (; k > 0; --k) step();

    if (p.row_bias != nullptr)
      for_each_sum(
          [&](V& sum, Index i, Index) { sum += V(p.row_bias[row + lesser(i, count - 1)]); });
    if (p.column_bias != nullptr)
      for_each_sum([&](V& sum, Index, Index j) { sum += load(p.column_bias + column + j); });
    float* const c = p.c + row * c_row + column;
    if (count < rows || column + vectors * width > end) {
      float tile[width * rows * vectors];
      for_each_sum(
          [&](V& sum, Index i, Index j) { store_lanes(tile + i * vectors * width + j, sum); });
      store_edge(p, tile, vectors * width, c, count, lesser(vectors * width, end - column));
      continue;
    }
    if (p.accumulate)
      for_each_sum([&](V& sum, Index i, Index j) { sum += load(c + i * c_row + j); });
    for_each_sum([&](V& sum, Index i, Index j) { store_lanes(c + i * c_row + j, sum); });
  }
}

// Twelve sums and their factors fill the registers, as 6 rows of 2 vectors or as 4 rows of 3.
void multiply(const PatchProduct& p) {
  Prefetched done;
  const Index vectors = divide_up(p.columns, width);
  if (vectors == 1) {
    for (Index row = 0; row < p.rows; row += 8) multiply_tiles<8, 1>(p, done, row, 0, p.columns);
    return;
  }
  const Index paired = vectors % 2 == 0 ? p.columns : (vectors - 3) * width;
  for (Index top = 0; top < p.rows; top += 12) {
    const Index rows = lesser(12, p.rows - top);
    for (Index row = 0; paired > 0 && row < rows;) {
      const bool takes_six = rows - row > 4 && rows - row != 7 && rows - row != 8;
      (takes_six ? multiply_tiles<6, 2> : multiply_tiles<4, 2>)(p, done, top + row, 0, paired);
      row += takes_six ? 6 : 4;
    }
    for (Index row = 0; paired < p.columns && row < rows; row += 4)
      multiply_tiles<4, 3>(p, done, top + row, paired, p.columns);
  }
}

#if defined(TARE_FOR_AVX2) || defined(TARE_FOR_AVX512)
constexpr Index side = 8;

void transpose_square(const float* from, Index from_pitch, float* to, Index to_pitch) {
#pragma GCC unroll 2
  for (Index half = 0; half < side; half += 4) {
    __m256 v[4];
#pragma GCC unroll 4
    for (Index i = 0; i < 4; ++i) {
      v[i] =
          _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from + i * from_pitch + half)),
                               _mm_loadu_ps(from + (i + 4) * from_pitch + half), 1);
    }
    const __m256 low[2] = {_mm256_unpacklo_ps(v[0], v[1]), _mm256_unpacklo_ps(v[2], v[3])};
    const __m256 high[2] = {_mm256_unpackhi_ps(v[0], v[1]), _mm256_unpackhi_ps(v[2], v[3])};
    _mm256_storeu_ps(to + half * to_pitch, _mm256_shuffle_ps(low[0], low[1], 0x44));
    _mm256_storeu_ps(to + (half + 1) * to_pitch, _mm256_shuffle_ps(low[0], low[1], 0xee));
    _mm256_storeu_ps(to + (half + 2) * to_pitch, _mm256_shuffle_ps(high[0], high[1], 0x44));
    _mm256_storeu_ps(to + (half + 3) * to_pitch, _mm256_shuffle_ps(high[0], high[1], 0xee));
  }
}
#else
constexpr Index side = 4;

// All loads come before the stores, so that the compiler may use vectors.
void transpose_square(const float* from, Index from_pitch, float* to, Index to_pitch) {
  float square[side][side];
  for (Index i = 0; i < side; ++i) {
    for (Index j = 0; j < side; ++j) square[j][i] = from[i * from_pitch + j];
  }
  for (Index j = 0; j < side; ++j) std::memcpy(to + j * to_pitch, square[j], sizeof(square[j]));
}
#endif

#if defined(TARE_FOR_AVX512)
// A square of whole cache lines, each touched once: rows that lie a power of two apart would evict
// each other before a second visit. Four perfect shuffles transpose it.
void transpose_lines(const float* from, Index from_pitch, float* to, Index to_pitch) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
  __m512 v[5][16];
#pragma GCC unroll 16
  for (Index i = 0; i < 16; ++i) v[0][i] = _mm512_loadu_ps(from + i * from_pitch);
#pragma GCC unroll 32
  for (Index n = 0; n < 32; ++n) {
    const Index round = n / 8;
    const Index i = n % 8;
    v[round + 1][2 * i] = _mm512_permutex2var_ps(v[round][i], low, v[round][i + 8]);
    v[round + 1][2 * i + 1] = _mm512_permutex2var_ps(v[round][i], high, v[round][i + 8]);
  }
#pragma GCC unroll 16
  for (Index i = 0; i < 16; ++i) _mm512_storeu_ps(to + i * to_pitch, v[4][i]);
}
#endif

[[gnu::flatten]] void transpose(const float* from, Index from_pitch, float* to, Index to_pitch,
                                Index rows, Index columns) {
  if (rows < side || columns < side) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) to[j * to_pitch + i] = from[i * from_pitch + j];
    }
    return;
  }
  // The matrix with the longer rows is the one out of cache, so the inner loop runs along those.
  // Squares at the edges overlap the ones before.
  constexpr Index band = 16;
  const bool along_from = from_pitch >= to_pitch;
  const Index across = along_from ? rows : columns;
  const Index along = along_from ? columns : rows;
  for (Index first = 0; first < across; first += band) {
    const Index lines = lesser(first + band, across);
    for (Index start = 0; start < along; start += band) {
      const Index steps = lesser(start + band, along);
#if defined(TARE_FOR_AVX512)
      if (lines - first == band && steps - start == band) {
        const Index i = along_from ? first : start;
        const Index j = along_from ? start : first;
        transpose_lines(from + i * from_pitch + j, from_pitch, to + j * to_pitch + i, to_pitch);
        continue;
      }
#endif
      for (Index line = first; line < lines; line += side) {
        for (Index step = start; step < steps; step += side) {
          const Index i = lesser(along_from ? line : step, rows - side);
          const Index j = lesser(along_from ? step : line, columns - side);
          transpose_square(from + i * from_pitch + j, from_pitch, to + j * to_pitch + i, to_pitch);
        }
      }
    }
  }
}

// The places of a grid, along one axis, that lie inside the image.
struct Inside {
  Index begin;
  Index end;
};

Inside inside(const SampleGrid& grid, Index Size2d::*axis) {
  const auto places_before = [&](Index position) {
    const Index distance = position - grid.origin.*axis;
    return distance <= 0 ? 0 : lesser(divide_up(distance, grid.stride.*axis), grid.count.*axis);
  };
  return {places_before(0), places_before(grid.image.*axis)};
}

// This and `copy_run` write whole vectors.
void clear_run(float* to, Index count) {
  if (count <= 0) return;
  store_lanes(to, V(0.F));
  for (Index i = width; i < count; i += width) store_lanes(to + i, V(0.F));
}

#if defined(TARE_FOR_AVX512)
V evens(V low, V high) {
  return _mm512_permutex2var_ps(
      low, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30), high);
}
#elif defined(TARE_FOR_AVX2)
V evens(V low, V high) {
  const __m256d pairs = _mm256_castps_pd(_mm256_shuffle_ps(low, high, 0x88));
  return _mm256_castpd_ps(_mm256_permute4x64_pd(pairs, 0xd8));
}
#endif

// `kind` is the step if that is 1 or 2, and otherwise 0.
template <int kind>
void copy_run(const float* from, Index step, float* to, Index count) {
  if constexpr (kind == 1) {
    return for_each_vector<float>(
        count, [&](Index i, auto extent) { store_lanes(to + i, load(from + i, extent)); });
  }
#if defined(TARE_FOR_AVX2) || defined(TARE_FOR_AVX512)
  if constexpr (kind == 2) {
    Index i = 0;
    for (; i + width < count; i += width)
      store_lanes(to + i, evens(load(from + 2 * i), load(from + 2 * i + width)));
    const Index rest = 2 * (count - i) - 1;
    return store_lanes(to + i, rest < width ? evens(load(from + 2 * i, Tail{rest}), V(0.F))
                                            : evens(load(from + 2 * i), load(from + 2 * i + width,
                                                                             Tail{rest - width})));
  }
#endif
  for (Index i = 0; i < count; ++i) to[i] = from[i * (kind == 0 ? step : kind)];
}

// Each store may run over, onto places that are written later.
template <int kind>
[[gnu::flatten]] void gather_runs(const SampleGrid grid, const float* image, float* buffer) {
  const Inside columns = inside(grid, &Size2d::width);
  const Inside rows = columns.begin < columns.end ? inside(grid, &Size2d::height) : Inside{0, 0};
  const Index step = grid.stride.width * grid.pixel;
  const Index row_step = grid.stride.height * grid.image.width * grid.pixel;
  const Index start = (grid.origin.height * grid.image.width + grid.origin.width) * grid.pixel +
                      columns.begin * step;
  for (Index plane = 0; plane < grid.planes; ++plane) {
    float* const to = buffer + plane * grid.buffer_plane;
    Index written = 0;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index first = row * grid.pitch + columns.begin;
      clear_run(to + written, first - written);
      copy_run<kind>(image + (plane * grid.image_plane + start + row * row_step), step, to + first,
                     columns.end - columns.begin);
      written = row * grid.pitch + columns.end;
    }
    const Index end = (grid.count.height - 1) * grid.pitch + grid.count.width;
    clear_run(to + written, end - written);
    store_lanes(to + end, V(0.F));
  }
}

void gather(const SampleGrid& grid, const float* image, float* buffer) {
  const Index step = grid.stride.width * grid.pixel;
  (step == 1 ? gather_runs<1> : step == 2 ? gather_runs<2> : gather_runs<0>)(grid, image, buffer);
}

// `room` is the number of floats from `to` to the end of its plane.
void add_run(const float* from, float* to, Index step, Index count, [[maybe_unused]] Index room) {
  Index i = 0;
  for (; step == 1 && i + width <= count; i += width)
    store_lanes(to + i, load(to + i) + load(from + i));
#if defined(TARE_FOR_AVX512)
  if (step == 1) {
    const Tail rest{count - i};
    return store(to + i, load(to + i, rest) + load(from + i, rest), rest);
  }
#endif
#if defined(TARE_FOR_AVX2) || defined(TARE_FOR_AVX512)
  for (; step == 2 && i + 4 <= count && 2 * i + 8 <= room; i += 4) {
    const __m128i four = _mm_castps_si128(_mm_loadu_ps(from + i));
    const __m256 with_zeros_between = _mm256_castsi256_ps(_mm256_cvtepu32_epi64(four));
    _mm256_storeu_ps(to + 2 * i, _mm256_add_ps(_mm256_loadu_ps(to + 2 * i), with_zeros_between));
  }
#endif
  for (; i < count; ++i) to[i * step] += from[i];
}

[[gnu::flatten]] void scatter(const SampleGrid& given, const float* buffer, float* image) {
  const SampleGrid grid = given;  // a copy that stores cannot alias
  const Inside columns = inside(grid, &Size2d::width);
  const Inside rows = columns.begin < columns.end ? inside(grid, &Size2d::height) : Inside{0, 0};
  for (Index plane = 0; plane < grid.planes; ++plane) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index first = (grid.origin.height + row * grid.stride.height) * grid.image.width +
                          grid.origin.width + columns.begin * grid.stride.width;
      add_run(buffer + plane * grid.buffer_plane + row * grid.pitch + columns.begin,
              image + plane * grid.image_plane + first, grid.stride.width,
              columns.end - columns.begin, grid.image.height * grid.image.width - first);
    }
  }
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::PatchLoops&
tare::compiled_loops<tare::raw::PatchLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::PatchLoops table{simd::width, simd::multiply, simd::transpose, simd::gather,
                                         simd::scatter};
  return table;
}
