#include "depthwise_loops.hpp"

#include "lib/lanes.hpp"
#include "patch_loops.hpp"

namespace tare::simd {
namespace {

using raw::PaddedPlane, raw::PixelTap, raw::pixels_at_once, raw::PlaneTap, raw::TapColumn,
    raw::TapRun;
using V = Vec<float>;
constexpr Index width = lanes<float>;

// Eight vectors at a time, taken along the rows. The last of a row runs over onto the next row,
// which is stored later.
void correlate_rows(const PaddedPlane& plane, const float* weights, float bias, float* y) {
  constexpr int group = 8;

  const Index size = plane.outputs.height * plane.outputs.width;
  Index row_from = 0;
  Index row_to = 0;
  Index column = 0;
  while (row_to < size) {
    const float* from[group];
    Index to[group];
    V sums[group];
#pragma GCC unroll 8
    for (int i = 0; i < group; ++i) {
      from[i] = plane.data + (row_to < size ? row_from + column : 0);
      to[i] = row_to + column;
      sums[i] = V(0.F);
      column += width;
      if (column < plane.outputs.width) continue;
      column = 0;
      row_from += plane.pitch;
      row_to += plane.outputs.width;
    }
    for (Index t = 0; t < plane.tap_count; ++t) {
      const PlaneTap tap = plane.taps[t];
      const V weight(weights[tap.weight]);
#pragma GCC unroll 8
      for (int i = 0; i < group; ++i) sums[i] = fma(weight, load(from[i] + tap.offset), sums[i]);
    }
#pragma GCC unroll 8
    for (int i = 0; i < group; ++i) {
      if (to[i] + width <= size) {
        store_lanes(y + to[i], sums[i] + V(bias));
      } else if (to[i] < size) {
        store(y + to[i], sums[i] + V(bias), Tail{size - to[i]});
      }
    }
  }
}

template <int rows, int height>
void add_column(const float* x, Index pitch, const float* weights, Index step, V (&sums)[rows]) {
  V factors[height];
  for (int k = 0; k < height; ++k) factors[k] = V(weights[k * step]);
#pragma GCC unroll 10
  for (int i = 0; i < rows + height - 1; ++i) {
    const V value = load(x + i * pitch);
#pragma GCC unroll 3
    for (int k = 0; k < height; ++k) {
      if (i - k >= 0 && i - k < rows) sums[i - k] = fma(factors[k], value, sums[i - k]);
    }
  }
}

// Tiles of one vector in each of some rows. Those at the edges overlap the ones before.
template <int rows>
void correlate_tiles(const PaddedPlane& plane, const float* weights, float bias, float* y,
                     const float* next) {
  const Size2d size = plane.outputs;
  Index done = 0;
  for (Index row = 0; row < size.height; row += rows) {
    const Index top = row + rows < size.height ? row : size.height - rows;
    for (Index column = 0; column < size.width; column += width) {
      const Index left = column + width < size.width ? column : size.width - width;
      for (const Index end = done + rows * width; done < end; done += raw::floats_in_a_line) {
        prefetch(next, done);
        prefetch(y, done + size.width * 2 * rows);
      }
      V sums[rows];
#pragma GCC unroll 8
      for (V& sum : sums) sum = V(0.F);
      for (const TapColumn* taps = plane.columns; taps < plane.columns + plane.column_count;
           ++taps) {
        const float* const x = plane.data + top * plane.pitch + left + taps->top.offset;
        const float* const first = weights + taps->top.weight;
        if (taps->height == 3) {
          add_column<rows, 3>(x, plane.pitch, first, taps->weight_step, sums);
        } else if (taps->height == 2) {
          add_column<rows, 2>(x, plane.pitch, first, taps->weight_step, sums);
        } else {
          add_column<rows, 1>(x, plane.pitch, first, taps->weight_step, sums);
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < rows; ++i)
        store_lanes(y + (top + i) * size.width + left, sums[i] + V(bias));
    }
  }
}

[[gnu::flatten]] void correlate_plane(const PaddedPlane& given, const float* weights, float bias,
                                      float* y, const float* next) {
  const PaddedPlane plane = given;  // a copy that stores cannot alias
  const Index height = plane.outputs.height;
  if (height < 7 || plane.outputs.width < width) return correlate_rows(plane, weights, bias, y);
  if (divide_up(height, 7) == divide_up(height, 8))
    return correlate_tiles<7>(plane, weights, bias, y, next);
  correlate_tiles<8>(plane, weights, bias, y, next);
}

float total_of(V v) {
  float values[width];
  store_lanes(values, v);
  for (Index half = width / 2; half > 0; half /= 2) {
    for (Index i = 0; i < half; ++i) values[i] += values[i + half];
  }
  return values[0];
}

// Taps past the last repeat it.
template <int group>
void add_tap_gradients(const PaddedPlane& plane, Index first, const float* dy, double* dw) {
  const Index count = plane.tap_count - first;
  Index offsets[group];
  V sums[group];
#pragma GCC unroll 9
  for (int t = 0; t < group; ++t) {
    offsets[t] = plane.taps[first + (t < count ? t : count - 1)].offset;
    sums[t] = V(0.F);
  }
  for (Index row = 0; row < plane.outputs.height; ++row) {
    for_each_vector<float>(plane.outputs.width, [&](Index i, auto extent) {
      const V gradient = load(dy + row * plane.outputs.width + i, extent);
      const float* x = plane.data + row * plane.pitch + i;
      prefetch(dy, row * plane.outputs.width + i + 256);
#pragma GCC unroll 9
      for (int t = 0; t < group; ++t)  // an infinity past the row's end must not meet a 0
        sums[t] = fma(gradient, pad(load(x + offsets[t]), V(0.F), extent), sums[t]);
    });
  }
#pragma GCC unroll 9
  for (int t = 0; t < group; ++t) {
    if (t < count) dw[plane.taps[first + t].weight] += total_of(sums[t]);
  }
}

[[gnu::flatten]] void plane_weight_gradient(const PaddedPlane& given, const float* dy, double* dw) {
  const PaddedPlane plane = given;
  Index first = 0;
  for (; first + 4 < plane.tap_count; first += 9) add_tap_gradients<9>(plane, first, dy, dw);
  if (first < plane.tap_count) add_tap_gradients<4>(plane, first, dy, dw);
}

// to[2 i] = even[i] and to[2 i + 1] = odd[i], for at least four of each.
void interleave(const float* even, const float* odd, float* to, Index count) {
#if __has_builtin(__builtin_shufflevector)
  using Four [[gnu::vector_size(16)]] = float;
  for (Index next = 0; next < count; next += 4) {
    const Index i = next + 4 < count ? next : count - 4;
    Four a;
    Four b;
    std::memcpy(&a, even + i, sizeof(Four));
    std::memcpy(&b, odd + i, sizeof(Four));
    const Four low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    const Four high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    std::memcpy(to + 2 * i, &low, sizeof(Four));
    std::memcpy(to + 2 * i + 4, &high, sizeof(Four));
  }
#else
  for (Index i = 0; i < count; ++i) {
    to[2 * i] = even[i];
    to[2 * i + 1] = odd[i];
  }
#endif
}

[[gnu::flatten]] void merge_phases(const float* phases, Size2d stride, Size2d size, bool accumulate,
                                   float* to) {
  const Index pitch = divide_up(size.width, stride.width);
  const Index spacing = divide_up(size.height, stride.height) * pitch;
  const bool has_pairs = stride.width == 2 && size.width >= 8 && !accumulate;
  for (Index phase = 0; phase < stride.height; ++phase) {
    const float* from = phases + phase * stride.width * spacing;
    for (Index y = phase; y < size.height; y += stride.height, from += pitch) {
      float* const row = to + y * size.width;
      if (has_pairs) {
        interleave(from, from + spacing, row, size.width / 2);
        if (size.width % 2 != 0) row[size.width - 1] = from[pitch - 1];
        continue;
      }
      for (Index j = 0; j < stride.width; ++j) {
        for (Index x = j, i = j * spacing; x < size.width; x += stride.width, ++i)
          row[x] = accumulate ? row[x] + from[i] : from[i];
      }
    }
  }
}

// Two vectors of channels at a time. The last ones overlap those before.
[[gnu::flatten]] void correlate_pixels(const PixelTap* taps, Index tap_count, Index channels,
                                       const float* bias, float* const* outputs) {
  const Index last = channels - width;
  for (Index c = 0; c < channels; c += 2 * width) {
    const Index at[2] = {c < last ? c : last, c + width < last ? c + width : last};
    V sums[pixels_at_once][2];
#pragma GCC unroll 4
    for (auto& pair : sums) pair[0] = pair[1] = V(0.F);
    for (const PixelTap* tap = taps; tap < taps + tap_count; ++tap) {
      const V weights[2] = {load(tap->weights + at[0]), load(tap->weights + at[1])};
#pragma GCC unroll 8
      for (int i = 0; i < 2 * pixels_at_once; ++i) {
        V& sum = sums[i / 2][i % 2];
        sum = fma(weights[i % 2], load(tap->inputs[i / 2] + at[i % 2]), sum);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 2 * pixels_at_once; ++i)
      store_lanes(outputs[i / 2] + at[i % 2], sums[i / 2][i % 2] + load(bias + at[i % 2]));
  }
}

template <int vectors, class Extent>
void add_run_gradients(const TapRun* runs, Index tap_count, Index c, Index channels, Index stride,
                       Extent extent) {
  for (const TapRun* run = runs; run < runs + tap_count; ++run) {
    V sums[vectors];
    for (V& sum : sums) sum = V(0.F);
    for (Index i = 0; i < run->count; ++i) {
      const float* const x = run->x + i * stride * channels + c;
      const float* const dy = run->dy + i * channels + c;
#pragma GCC unroll 4
      for (int j = 0; j < vectors; ++j)
        sums[j] = fma(load(x + j * width, extent), load(dy + j * width, extent), sums[j]);
    }
    float* const total = run->sums + c;
#pragma GCC unroll 4
    for (int j = 0; j < vectors; ++j)
      store_lanes(total + j * width, load(total + j * width) + sums[j]);
  }
}

// All taps of a few channels in turn, whose pixels then stay in cache.
[[gnu::flatten]] void pixel_weight_gradient(const TapRun* runs, Index tap_count, Index channels,
                                            Index stride) {
  Index c = 0;
  for (; c + 4 * width <= channels; c += 4 * width)
    add_run_gradients<4>(runs, tap_count, c, channels, stride, Whole{});
  for (; c + 2 * width <= channels; c += 2 * width)
    add_run_gradients<2>(runs, tap_count, c, channels, stride, Whole{});
  for_each_vector<float>(channels - c, [&](Index i, auto extent) {
    add_run_gradients<1>(runs, tap_count, c + i, channels, stride, extent);
  });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::DepthwiseLoops&
tare::compiled_loops<tare::raw::DepthwiseLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::DepthwiseLoops table{simd::correlate_plane, simd::plane_weight_gradient,
                                             simd::merge_phases, simd::correlate_pixels,
                                             simd::pixel_weight_gradient};
  return table;
}
