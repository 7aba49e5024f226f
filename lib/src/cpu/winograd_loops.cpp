#include "winograd_loops.hpp"

#include "lib/lanes.hpp"
#include "panel.hpp"

namespace tare::simd {
namespace {

using raw::Filters, raw::Planes, raw::TiledImages, raw::TileRange;
using V = Vec<float>;

template <int count>
struct Line {
  V at[count];
};

Line<4> times_bt(const Line<4>& x) {
  return {{x.at[0] - x.at[2], x.at[1] + x.at[2], x.at[2] - x.at[1], x.at[1] - x.at[3]}};
}
Line<4> times_g(const Line<3>& w) {
  const V ends = w.at[0] + w.at[2];
  return {{w.at[0], (ends + w.at[1]) * V(0.5F), (ends - w.at[1]) * V(0.5F), w.at[2]}};
}
Line<2> times_at(const Line<4>& m) {
  return {{m.at[0] + m.at[1] + m.at[2], m.at[1] - m.at[2] - m.at[3]}};
}

// The transposes of the last two carry a gradient back to the weights.
Line<3> times_gt(const Line<4>& u) {
  const V middle = (u.at[1] + u.at[2]) * V(0.5F);
  return {{u.at[0] + middle, (u.at[1] - u.at[2]) * V(0.5F), middle + u.at[3]}};
}
Line<4> times_a(const Line<2>& dy) {
  return {{dy.at[0], dy.at[0] + dy.at[1], dy.at[0] - dy.at[1], -dy.at[1]}};
}

// Applies a transform to the rows of a square and then to its columns. Places count along rows.
template <int in, int out, class Read, class Write>
[[gnu::always_inline]] inline void both_ways(Line<out> (*transform)(const Line<in>&),
                                             const Read& read, const Write& write) {
  Line<out> rows[in];
#pragma GCC unroll 4
  for (int i = 0; i < in; ++i) {
    Line<in> row;
    for (int j = 0; j < in; ++j) row.at[j] = read(i * in + j);
    rows[i] = transform(row);
  }
#pragma GCC unroll 4
  for (int j = 0; j < out; ++j) {
    Line<in> column;
    for (int i = 0; i < in; ++i) column.at[i] = rows[i].at[j];
    const Line<out> result = transform(column);
    for (int i = 0; i < out; ++i) write(i * out + j, result.at[i]);
  }
}

// Calls `body(the pixels of a tile's patch, channel, its place in the first plane)` for each
// vector.
template <int side, class Body>
void for_each_patch(const TiledImages images, const TileRange range, const Planes planes,
                    float* outside, const Body& body) {
  const Size2d size = images.size;
  Index column = range.first % images.tiles.width;
  Index row = range.first / images.tiles.width % images.tiles.height;
  Index image = range.first / images.tiles.width / images.tiles.height;
  for (Index tile = 0; tile < range.count; ++tile) {
    float* pixels[side * side];
    for (Index i = 0; i < side; ++i) {
      const Index y = 2 * row - images.padding.height + i;
      for (Index j = 0; j < side; ++j) {
        const Index x = 2 * column - images.padding.width + j;
        const Index offset = ((image * size.height + y) * size.width + x) * images.channels;
        pixels[i * side + j] = y >= 0 && y < size.height && x >= 0 && x < size.width
                                   ? images.data + offset + range.first_channel
                                   : outside;
      }
    }
    for (Index c = 0; c < range.channels; c += lanes<float>)
      body(pixels, c, planes.data + tile * planes.pitch + c);
    if (++column < images.tiles.width) continue;
    column = 0;
    if (++row < images.tiles.height) continue;
    row = 0;
    ++image;
  }
}

template <int side, Line<4> (*transform)(const Line<side>&)>
[[gnu::flatten]] void from_images(const TiledImages& images, const TileRange& range,
                                  const Planes& planes, const float* zeros) {
  for_each_patch<side>(images, range, planes, const_cast<float*>(zeros),
                       [size = planes.size](float* const* pixels, Index c, float* place) {
                         both_ways(
                             transform, [&](int i) { return load(pixels[i] + c); },
                             [&](int i, V value) { store_lanes(place + i * size, value); });
                       });
}

[[gnu::flatten]] void to_output(const TiledImages& images, const TileRange& range,
                                const Planes& planes, float* spare) {
  for_each_patch<2>(images, range, planes, spare,
                    [size = planes.size](float* const* pixels, Index c, float* place) {
                      both_ways(
                          times_at, [&](int i) { return load(place + i * size); },
                          [&](int i, V value) { store_lanes(pixels[i] + c, value); });
                    });
}

// Calls `body(a weight, its place among the taps of a panel's row)`.
template <class Body>
void for_each_weight(const Filters& filters, Index row, const Body& body) {
  for (Index column = 0; column < panel; ++column) {
    float* const taps = filters.data + row * filters.row + column * filters.column;
    for (Index tap = 0; tap < 9; ++tap) body(taps[tap * filters.tap], tap * panel + column);
  }
}

[[gnu::flatten]] void from_filters(const Filters& given, const Planes& planes) {
  const Filters filters = given;  // a copy that stores cannot alias
  for (Index row = 0; row < filters.rows; ++row) {
    float taps[9 * panel];
    for_each_weight(filters, row, [&](float weight, Index i) { taps[i] = weight; });
    for (Index c = 0; c < panel; c += lanes<float>) {
      both_ways(
          times_g, [&](int i) { return load(taps + i * panel + c); },
          [place = planes.data + row * planes.pitch + c, size = planes.size](int i, V value) {
            store_lanes(place + i * size, value);
          });
    }
  }
}

[[gnu::flatten]] void to_filters(const Filters& given, const Planes& planes) {
  const Filters filters = given;
  for (Index row = 0; row < filters.rows; ++row) {
    float taps[9 * panel];
    for (Index c = 0; c < panel; c += lanes<float>) {
      both_ways(
          times_gt,
          [&](int i) { return load(planes.data + row * planes.pitch + c + i * planes.size); },
          [&](int i, V value) { store_lanes(taps + i * panel + c, value); });
    }
    for_each_weight(filters, row, [&](float& weight, Index i) { weight = taps[i]; });
  }
}

// A plain loop over the bits, which the compiler vectorizes. Subnormals count as 0.
raw::Magnitudes survey(const float* x, Index count) {
  constexpr int bias = 127;
  constexpr Index block = Index{1} << 20;  // whose sums fit an int
  int largest = 0;
  Index total = 0;
  Index nonzero = 0;
  for (Index first = 0; first < count; first += block) {
    const Index last = first + block < count ? first + block : count;
    int block_total = 0;
    int block_nonzero = 0;
    for (Index i = first; i < last; ++i) {
      const auto exponent = static_cast<int>(__builtin_bit_cast(std::uint32_t, x[i]) << 1 >> 24);
      largest = exponent > largest ? exponent : largest;
      block_total += exponent;
      block_nonzero += exponent < 1 ? exponent : 1;
    }
    total += block_total;
    nonzero += block_nonzero;
  }
  return {largest - bias, static_cast<int>(nonzero == 0 ? 0 : total / nonzero) - bias,
          nonzero < count};
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::WinogradLoops&
tare::compiled_loops<tare::raw::WinogradLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::WinogradLoops table{simd::survey,
                                            simd::from_images<4, simd::times_bt>,
                                            simd::from_images<2, simd::times_a>,
                                            simd::to_output,
                                            simd::from_filters,
                                            simd::to_filters};
  return table;
}
