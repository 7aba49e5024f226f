// Convolution as a matrix product: each column of `patches` holds what one output pixel sees.
#include "conv_backends.hpp"
#include "conv_blocks.hpp"
#include "gemm.hpp"

namespace tare::raw {
namespace {

// Calls `link(offset in a group's channels, offset in its patches)` for all but the padding.
template <class Link>
void for_each_link(const Convolution& conv, const Link& link) {
  const Window& window = conv.window;
  Index patch = 0;
  for (Index channel = 0; channel < conv.channels / conv.groups; ++channel) {
    for (Index tap = 0; tap < window.kernel.height * window.kernel.width; ++tap) {
      const Index top = tap / window.kernel.width * window.dilation.height - window.padding.height;
      const Index left = tap % window.kernel.width * window.dilation.width - window.padding.width;
      for (Index y = 0; y < conv.output.height; ++y, patch += conv.output.width) {
        const Index row = top + y * window.stride.height;
        if (row < 0 || row >= conv.input.height) continue;
        for (Index x = 0; x < conv.output.width; ++x) {
          const Index column = left + x * window.stride.width;
          if (column < 0 || column >= conv.input.width) continue;
          link((channel * conv.input.height + row) * conv.input.width + column, patch + x);
        }
      }
    }
  }
}

}  // namespace

template <class W>
void convolve_by_im2col(const Convolution& conv, ConvPass pass, const W* first, const W* second,
                        W* result) {
  const Index filters = conv.filters / conv.groups;
  const Index taps = conv.weight_shape().elements(1);
  const Index pixels = area(conv.output);
  const Index group_input = conv.input_shape().elements(1) / conv.groups;

  // An item is a group of a sample.
  const auto convolve_items = [&](Index begin, Index end, W* out) {
    const ConvBuffer<W> buffer{taps * pixels};
    buffer.clear();
    W* const patches = buffer.data();
    if (pass == ConvPass::weight_gradient) std::fill_n(out, conv.filters * taps, W{0});
    for (Index item = begin; item < end; ++item) {
      const Index x_at = item * group_input;
      const Index y_at = item * filters * pixels;
      const Index weight_at = item % conv.groups * filters * taps;
      if (pass == ConvPass::input_gradient) {
        gemm<W>(taps, pixels, filters, {second + weight_at, true}, {first + y_at}, patches);
        std::fill_n(out + x_at, group_input, W{0});
        for_each_link(conv, [&](Index in, Index patch) { out[x_at + in] += patches[patch]; });
        continue;
      }
      for_each_link(conv, [&](Index in, Index patch) { patches[patch] = first[x_at + in]; });
      if (pass == ConvPass::weight_gradient) {
        gemm<W>(filters, taps, pixels, {second + y_at}, {patches, true}, out + weight_at, true);
      } else {
        gemm<W>(filters, pixels, taps, {second + weight_at}, {patches}, out + y_at);
      }
    }
  };
  const Index items = conv.batch * conv.groups;
  const Index cost = divide_up(filters * taps * pixels, 8);
  if (pass == ConvPass::weight_gradient)
    return sum_over_ranges(items, cost, result, conv.filters * taps, convolve_items);
  parallel_for(items, cost, [&](Index begin, Index end) { convolve_items(begin, end, result); });
}

template void convolve_by_im2col(const Convolution&, ConvPass, const float*, const float*, float*);
template void convolve_by_im2col(const Convolution&, ConvPass, const double*, const double*,
                                 double*);

}  // namespace tare::raw
