// Convolution as a matrix product: each column of `patches` holds what one output pixel sees.
#include "conv_backends.hpp"
#include "gemm.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/reductions.hpp"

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

template <class W>
Array convolve_nchw(const Convolution& conv, ConvPass pass, const W* first, const W* second) {
  const Index filters = conv.filters / conv.groups;
  const Index taps = conv.weight_shape().elements(1);
  const Index pixels = conv.output.height * conv.output.width;
  const Index group_input = conv.input_shape().elements(1) / conv.groups;
  const Index items = conv.batch * conv.groups;

  // Each share of the batch sums a weight gradient of its own; they are added at the end.
  const Index shares = std::min<Index>(items, num_threads());
  const bool for_weight = pass == ConvPass::weight_gradient;
  Array result = Array::full(
      for_weight ? Shape{shares, conv.filters * taps} : result_shape(conv, pass), 0, dtype_of<W>);
  W* const out = result.writable<W>().data();

  parallel_for(shares, items / shares * filters * taps * pixels / 8, [&](Index begin, Index end) {
    Array buffer = Array::full({taps, pixels}, 0, dtype_of<W>);
    W* const patches = buffer.writable<W>().data();
    for (Index item = items * begin / shares; item < items * end / shares; ++item) {
      const Index x_at = item * group_input;
      const Index y_at = item * filters * pixels;
      const Index weight_at = item % conv.groups * filters * taps;
      if (pass == ConvPass::input_gradient) {
        gemm<W>(taps, pixels, filters, {second + weight_at, true}, {first + y_at}, patches);
        for_each_link(conv, [&](Index in, Index patch) { out[x_at + in] += patches[patch]; });
        continue;
      }
      for_each_link(conv, [&](Index in, Index patch) { patches[patch] = first[x_at + in]; });
      if (for_weight) {
        gemm<W>(filters, taps, pixels, {second + y_at}, {patches, true},
                out + begin * conv.filters * taps + weight_at, true);
      } else {
        gemm<W>(filters, pixels, taps, {second + weight_at}, {patches}, out + y_at);
      }
    }
  });
  return for_weight ? reduce("conv2d", Reduction::sum, result, {0}).reshape(conv.weight_shape())
                    : result;
}

}  // namespace

Array convolve_by_im2col(const Convolution& conv, ConvPass pass, const Array& first,
                         const Array& second) {
  const bool for_weight = pass == ConvPass::weight_gradient;
  const Axes to_nchw = layout_order(4, conv.layout, Layout::nchw);
  const Array a = permute(first, to_nchw);
  const Array b = for_weight ? permute(second, to_nchw) : second;
  Convolution plain = conv;
  plain.layout = Layout::nchw;
  const Array result =
      first.dtype() == DType::f64
          ? convolve_nchw(plain, pass, a.span<double>().data(), b.span<double>().data())
          : convolve_nchw(plain, pass, a.span<float>().data(), b.span<float>().data());
  return for_weight ? result : permute(result, layout_order(4, Layout::nchw, conv.layout));
}

}  // namespace tare::raw
