// How a 3 x 3 convolution is cut into blocks of tiles for the loops of winograd_loops.hpp.
#include <algorithm>
#include <atomic>

#include "conv_backends.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/storage.hpp"
#include "product_loops.hpp"
#include "winograd_loops.hpp"

namespace tare::raw {
namespace {

constexpr Index places = 16;
constexpr Index skew = 16;  // keeps rows and planes from falling on the same lines of the cache

// A block stays in cache beside small weights. Large ones are read once for each, so it is larger.
Index tiles_in_a_block(Index channel_pairs) { return channel_pairs <= 4096 ? 24 : 96; }

// Sixteen matrices, and the memory for them.
class Matrices {
 public:
  Matrices(Index rows, Index pitch)
      : memory_{Array::uninitialized({places, rows * pitch + skew}, DType::f32)},
        planes{memory_.writable<float>().data(), pitch, memory_.shape()[1]} {}

  float* at(Index place, Index offset) const { return planes.data + place * planes.size + offset; }
  Planes from(Index offset) const { return {at(0, offset), planes.pitch, planes.size}; }

 private:
  Array memory_;

 public:
  const Planes planes;
};

TiledImages tiled(const Array& images, Size2d padding, Size2d outputs) {
  const Shape& shape = images.shape();
  return {static_cast<float*>(const_cast<void*>(images.data())),
          {shape[1], shape[2]},
          shape[3],
          padding,
          {divide_up(outputs.height, 2), divide_up(outputs.width, 2)}};
}

// Calls `body(first, count)` on blocks of about equal size, at most `most`.
template <class Body>
void in_blocks(Index begin, Index end, Index most, const Body& body) {
  const Index size = round_up(divide_up(end - begin, divide_up(end - begin, most)), 6);
  for (Index first = begin; first < end; first += size) body(first, std::min(size, end - first));
}

// `filters` has a row for each channel of x, and a column for each of y.
Array correlate(const Array& x, Size2d padding, const Filters& filters, const Shape& shape) {
  const auto& transform = loops<WinogradLoops>();
  const auto& product = loops<ProductLoops>();
  const Index panel = product.panel;
  const Index in = filters.rows;
  const Index out = shape[3];

  const Matrices weights{in * out / panel, panel};  // one panel after another
  parallel_for(out / panel, in * panel * places, [&](Index begin, Index end) {
    for (Index column = begin * panel; column < end * panel; column += panel) {
      Filters part = filters;
      part.data += column * filters.column;
      transform.from_filters(part, weights.from(column * in));
    }
  });

  Array y = Array::uninitialized(shape, DType::f32);
  const TiledImages source = tiled(x, padding, {shape[1], shape[2]});
  const TiledImages target = tiled(y, 0, {shape[1], shape[2]});
  const Index block = tiles_in_a_block(in * out);
  parallel_for(
      shape[0] * source.tiles.height * source.tiles.width, in * out, [&](Index begin, Index end) {
        const Matrices patches{block, in + skew};
        const Matrices products{block, out + skew};
        const std::vector<float> zeros(in);
        std::vector<float> spare(out);
        in_blocks(begin, end, block, [&](Index first, Index count) {
          transform.from_input(source, {first, count, 0, in}, patches.planes, zeros.data());
          for (Index place = 0; place < places; ++place) {
            for (Index column = 0; column < out; column += panel) {
              product.multiply({.rows = count,
                                .depth = in,
                                .a = patches.at(place, 0),
                                .a_row = in + skew,
                                .a_column = 1,
                                .b = weights.at(place, column * in),
                                .b_row = panel,
                                .c = products.at(place, column),
                                .c_row = out + skew,
                                .accumulate = false});
            }
          }
          transform.to_output(target, {first, count, 0, out}, products.planes, spare.data());
        });
      });
  return y;
}

// The weight's gradient from some of the tiles, for some of the filters, which `dw` starts at.
void correlate_with_gradient(const TiledImages& x, const TiledImages& dy, const TileRange& share,
                             float* dw) {
  const auto& transform = loops<WinogradLoops>();
  const auto& product = loops<ProductLoops>();
  const Index panel = product.panel;
  const Index in = x.channels;
  const Index out = share.channels;
  const Index block = tiles_in_a_block(in * dy.channels);
  const Matrices patches{block, in + skew};
  const Matrices gradients{block, out + skew};
  const Matrices sums{in * out / panel, panel};
  const std::vector<float> zeros(std::max(in, out));
  in_blocks(share.first, share.first + share.count, block, [&](Index first, Index count) {
    transform.from_input(x, {first, count, 0, in}, patches.planes, zeros.data());
    transform.from_gradient(dy, {first, count, share.first_channel, out}, gradients.planes,
                            zeros.data());
    for (Index place = 0; place < places; ++place) {
      for (Index column = 0; column < out; column += panel) {
        product.multiply({.rows = in,
                          .depth = count,
                          .a = patches.at(place, 0),
                          .a_row = 1,
                          .a_column = in + skew,
                          .b = gradients.at(place, column),
                          .b_row = out + skew,
                          .c = sums.at(place, column * in),
                          .c_row = panel,
                          .accumulate = first > share.first});
      }
    }
  });
  for (Index column = 0; column < out; column += panel)
    transform.to_filters({dw + column * in * 9, in, 9, in * 9, 1}, sums.from(column * in));
}

Array weight_gradient(const Convolution& conv, const Array& x, const Array& dy) {
  const TiledImages source = tiled(x, conv.window.padding, conv.output);
  const TiledImages gradient = tiled(dy, 0, conv.output);
  const Index tiles = conv.batch * source.tiles.height * source.tiles.width;
  // Threads take a share of the tiles each, unless the weights outweigh the images.
  if (conv.channels * conv.filters < 16 * tiles) {
    return sum_of_shares(
        conv.weight_shape(), tiles, conv.channels * conv.filters,
        [&](Index begin, Index end, float* dw) {
          correlate_with_gradient(source, gradient, {begin, end - begin, 0, conv.filters}, dw);
        });
  }
  Array dw = Array::uninitialized(conv.weight_shape(), DType::f32);
  float* const weights = dw.writable<float>().data();
  const Index panel = loops<ProductLoops>().panel;
  parallel_for(conv.filters / panel, tiles * conv.channels * panel, [&](Index begin, Index end) {
    correlate_with_gradient(source, gradient, {0, tiles, begin * panel, (end - begin) * panel},
                            weights + begin * panel * conv.channels * 9);
  });
  return dw;
}

// Winograd's form adds values before it multiplies them. So infinities cancel to NaN, a weight of
// 0 does not hide its input, and an outlier swamps the terms beside it. An outlier is judged
// within its image, or its eighth of the filters.
bool is_tame(const Array& x, bool is_weight) {
  constexpr int largest_exponent = 40;  // no sum of products overflows
  constexpr int widest_spread = 20;
  const Index parts = is_weight ? 8 : x.shape()[0];
  const Index size = x.size() / parts;
  const auto survey = loops<WinogradLoops>().survey;
  std::atomic<bool> tame = true;
  parallel_for(parts, size, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Magnitudes found = survey(x.span<float>().data() + i * size, size);
      if (found.largest > largest_exponent || found.largest > found.typical + widest_spread ||
          (is_weight && found.has_zero))
        tame = false;
    }
  });
  return tame;
}

}  // namespace

bool suits_winograd(const Convolution& conv) {
  constexpr Index fewest_outputs = 128;  // that repay transforming the weights
  const Window& window = conv.window;
  return window == Window{.kernel = 3, .padding = window.padding} &&
         std::max(window.padding.height, window.padding.width) <= 2 && conv.groups == 1 &&
         conv.channels % widest_panel == 0 && conv.filters % widest_panel == 0 &&
         std::min(conv.output.height, conv.output.width) >= 3 &&
         conv.batch * conv.output.height * conv.output.width >= fewest_outputs;
}

Array convolve_by_winograd(const Convolution& conv, ConvPass pass, const Array& first,
                           const Array& second) {
  if (!is_tame(first, false) || !is_tame(second, pass != ConvPass::weight_gradient)) {
#ifdef TARE_HAS_ONEDNN
    return convolve_by_onednn(conv, pass, first, second);
#else
    return convolve_by_im2col(conv, pass, first, second);
#endif
  }
  if (pass == ConvPass::weight_gradient) return weight_gradient(conv, first, second);
  auto* const weights = static_cast<float*>(const_cast<void*>(second.data()));
  const Size2d padding = conv.window.padding;
  if (pass == ConvPass::output)
    return correlate(first, padding, {weights, conv.channels, 9, conv.channels * 9, 1},
                     conv.output_shape());
  // The input's gradient is a convolution too, by the filters turned half around.
  return correlate(first, {2 - padding.height, 2 - padding.width},
                   {weights + 8, conv.filters, conv.channels * 9, 9, -1}, conv.input_shape());
}

}  // namespace tare::raw
