#include "volume_loops.hpp"

#include "winograd_lines.hpp"

namespace tare::simd {
namespace {

using raw::LayerProducts, raw::StripMatrices, raw::TileRow;
using V = Vec<float>;
constexpr Index width = lanes<float>;

template <int count, class Body>
[[gnu::always_inline]] inline void unrolled(const Body& body) {
#pragma GCC unroll 24
  for (int i = 0; i < count; ++i) body(i);
}

// A column of voxels is transformed along the depth and the height once, for both tiles that see
// it.
template <int layer, int side, Line<4> (*transform)(const Line<side>&)>
[[gnu::flatten]] void from_volume(const TileRow& given, const StripMatrices& matrices) {
  const TileRow tiles = given;  // copies that stores cannot alias
  const StripMatrices to = matrices;
  for_each_vector<float>(tiles.channels, [&](Index c, auto extent) {
    const auto column_at = [&](Index x) {
      Line<side> down;
      unrolled<side>([&](int i) { down.at[i] = V(0.F); });
      if (x >= 0 && x < tiles.width) {
        unrolled<side>([&](int i) {
          Line<side> deep;  // the compiler drops the loads that this layer does not use
          unrolled<side>([&](int z) {
            deep.at[z] = load(tiles.rows[z * side + i] + x * tiles.pitch + c, extent);
          });
          down.at[i] = transform(deep).at[layer];
        });
      }
      return transform(down);
    };
    Line<4> columns[side];
    unrolled<side - 2>([&](int j) { columns[j + 2] = column_at(tiles.left + j); });
    float* place = to.data + c / width * to.strip + tiles.first * width;
    for (Index tile = 0; tile < tiles.count; ++tile, place += width) {
      unrolled<side>([&](int j) {
        columns[j] = j + 2 < side ? columns[(j + 2) % side] : column_at(tiles.left + 2 * tile + j);
      });
      float* next = place;
      unrolled<4>([&](int i) {
        Line<side> across;
        unrolled<side>([&](int j) { across.at[j] = columns[j].at[i]; });
        const Line<4> result = transform(across);
        unrolled<4>([&](int j) {
          store_lanes(next, result.at[j]);
          next += to.place;
        });
      });
    }
  });
}

// Along the depth, y0 = m0 + m1 + m2 and y1 = m1 - m2 - m3.
template <int layer>
[[gnu::flatten]] void to_volume(const TileRow& given, const StripMatrices& matrices,
                                const float* bias) {
  const TileRow tiles = given;
  const StripMatrices from = matrices;
  for_each_vector<float>(tiles.channels, [&](Index c, auto extent) {
    const V offset = bias != nullptr ? load(bias + c, extent) : V(0.F);
    const float* place = from.data + c / width * from.strip + tiles.first * width;
    for (Index tile = 0; tile < tiles.count; ++tile, place += width) {
      along_axes<2>(
          times_at, [&](int i) { return load(place + i * from.place); },
          [&](int i, V m) {
            const Index x = tiles.left + 2 * tile + i % 2;
            if (x >= tiles.width) return;
            float* const y0 = tiles.rows[i / 2] + x * tiles.pitch + c;
            float* const y1 = tiles.rows[2 + i / 2] + x * tiles.pitch + c;
            if (layer < 3) store(y0, (layer == 0 ? offset : load(y0, extent)) + m, extent);
            if (layer > 0) store(y1, layer == 1 ? offset + m : load(y1, extent) - m, extent);
          });
    }
  });
}

// Some rows of some strips of c. The elements of a lie at distances that are known here.
template <bool is_transposed, int rows, int strips>
[[gnu::always_inline]] inline void multiply_strips(const LayerProducts& p, const float* a,
                                                   const float* b, float* c, Index row) {
  V sums[rows][strips];
  const auto for_each_sum = [&](const auto& body) {
    unrolled<rows * strips>([&](int n) {
      body(sums[n / strips][n % strips], c + n % strips * p.c.strip + (row + n / strips) * width);
    });
  };
  for_each_sum([](V& sum, float*) { sum = V(0.F); });
  const auto add_terms = [&](const float* left, Index count) {
#pragma GCC unroll 2
    for (; count > 0; --count, left += is_transposed ? width : 1, b += width) {
      V right[strips];
      unrolled<strips>([&](int j) { right[j] = load(b + j * p.b.strip); });
      unrolled<rows>([&](int i) {
        const V factor(left[is_transposed ? i : i * width]);
        unrolled<strips>([&](int j) { sums[i][j] = fma(factor, right[j], sums[i][j]); });
      });
    }
  };
  if constexpr (is_transposed) {
    add_terms(a + row / width * p.a.strip + row % width, p.depth);
  } else {
    for (Index rest = p.depth; rest > 0; rest -= width, a += p.a.strip)
      add_terms(a + row * width, rest < width ? rest : width);
  }
  for_each_sum([](V& sum, float* to) { store_lanes(to, is_transposed ? sum + load(to) : sum); });
}

// One place's part: of the rows, or of the length if there is only one.
void prefetch_part(const raw::Upcoming& upcoming, Index place) {
  constexpr Index line = raw::floats_in_a_line;
  const bool is_run = upcoming.rows == 1;
  const Index parts = raw::layer_places;
  const Index rows = is_run ? 1 : upcoming.rows * (place + 1) / parts;
  const Index lines = divide_up(upcoming.length, line);
  for (Index row = is_run ? 0 : upcoming.rows * place / parts; row < rows; ++row) {
    const Index end = is_run ? lines * (place + 1) / parts : lines;
    for (Index i = is_run ? lines * place / parts : 0; i < end; ++i)
      __builtin_prefetch(upcoming.data + row * upcoming.pitch + i * line, 0,
                         2);  // not the nearest cache
  }
}

// Three strips of sums and their factors fill the registers.
template <bool is_transposed>
[[gnu::flatten]] void multiply_layer(const LayerProducts& given) {
  constexpr int tall = width < 4 ? 4 : width;
  constexpr int low = tall < 8 ? 4 : tall / 2;
  const LayerProducts p = given;
  const Index strips = divide_up(p.columns, width);
  for (Index place = 0; place < raw::layer_places; ++place) {
    for (const raw::Upcoming& upcoming : p.upcoming) prefetch_part(upcoming, place);
    const float* const a = p.a.data + place * p.a.place;
    for (Index strip = 0; strip < strips;) {
      const float* const b = p.b.data + place * p.b.place + strip * p.b.strip;
      float* const c = p.c.data + place * p.c.place + strip * p.c.strip;
      const Index rest = strips - strip;
      const Index count = rest == 4 ? 2 : rest < 3 ? rest : 3;
      Index row = 0;
      for (; count == 1 && row + low < p.rows; row += tall)
        multiply_strips<is_transposed, tall, 1>(p, a, b, c, row);
      for (; row < p.rows; row += low) {
        count == 1   ? multiply_strips<is_transposed, low, 1>(p, a, b, c, row)
        : count == 2 ? multiply_strips<is_transposed, low, 2>(p, a, b, c, row)
                     : multiply_strips<is_transposed, low, 3>(p, a, b, c, row);
      }
      strip += count;
    }
  }
}

// Applies a transform to each slice of a cube of vectors, and then along its depth.
template <int in, int out, Line<out> (*transform)(const Line<in>&)>
[[gnu::flatten]] void transform_cube(const float* from, Index from_step, float* to, Index to_step) {
  Line<in> deep[out * out];
  for (int z = 0; z < in; ++z) {
    along_axes<2>(
        transform, [&](int i) { return load(from + (z * in * in + i) * from_step); },
        [&](int i, V value) { deep[i].at[z] = value; });
  }
  for (int i = 0; i < out * out; ++i) {
    const Line<out> result = transform(deep[i]);
    unrolled<out>([&](int z) { store_lanes(to + (z * out * out + i) * to_step, result.at[z]); });
  }
}

template <int layer>
constexpr raw::LayerTransforms transforms_of{from_volume<layer, 4, times_bt>,
                                             from_volume<layer, 2, times_a>, to_volume<layer>};

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::VolumeLoops&
tare::compiled_loops<tare::raw::VolumeLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  using simd::transform_cube, simd::transforms_of;
  static constexpr raw::VolumeLoops table{
      simd::width,
      {transforms_of<0>, transforms_of<1>, transforms_of<2>, transforms_of<3>},
      simd::multiply_layer<false>,
      simd::multiply_layer<true>,
      transform_cube<3, 4, simd::times_g>,
      transform_cube<4, 3, simd::times_gt>};
  return table;
}
