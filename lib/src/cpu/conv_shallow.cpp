// A convolution of few channels, as a network's first is. The patches of one row of outputs are
// copied side by side, and multiplied while they are in cache.
#include <algorithm>

#include "conv_backends.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"
#include "product_loops.hpp"

namespace tare::raw {
namespace {

// A matrix with a row for each weight of a filter, and a column for each output of a row.
class Patches {
 public:
  Patches(const Convolution& conv, const Array& x)
      : conv_{conv},
        x_{x.span<float>().data()},
        values_(conv.weight_shape().elements(1) * conv.output.width) {
    const Window& window = conv.window;
    for (Index j = 0; j < window.kernel.width; ++j) {
      const Index left = j * window.dilation.width - window.padding.width;
      const auto outputs_before = [&](Index column) {
        return std::min(divide_up(std::max<Index>(column - left, 0), window.stride.width),
                        conv.output.width);
      };
      spans_.push_back({left, outputs_before(0), outputs_before(conv.input.width)});
    }
  }

  const float* of(Index output_row) {
    const Window& window = conv_.window;
    const Index channels = conv_.channels;
    const Index step = window.stride.width * channels;
    const Index image = output_row / conv_.output.height;
    const Index top =
        output_row % conv_.output.height * window.stride.height - window.padding.height;
    float* to = values_.data();
    for (Index c = 0; c < channels; ++c) {
      for (Index i = 0; i < window.kernel.height; ++i) {
        const Index y = top + i * window.dilation.height;
        for (const auto& [left, first, last] : spans_) {
          const Index start =
              ((image * conv_.input.height + y) * conv_.input.width + left) * channels + c;
          if (y < 0 || y >= conv_.input.height) {
            std::fill(to + first, to + last, 0.F);
          } else {
            for (Index o = first; o < last; ++o) to[o] = x_[start + o * step];
          }
          to += conv_.output.width;
        }
      }
    }
    return values_.data();
  }

 private:
  // The outputs for which one column of the window falls inside the image. The others stay 0.
  struct Span {
    Index left;
    Index first;
    Index last;
  };

  const Convolution& conv_;
  const float* x_;
  std::vector<float> values_;
  std::vector<Span> spans_;
};

}  // namespace

bool suits_shallow(const Convolution& conv, ConvPass pass) {
  return pass != ConvPass::input_gradient && conv.channels <= 4 && conv.groups == 1 &&
         conv.filters % widest_panel == 0 && conv.output.width >= 8 &&
         conv.weight_shape().elements(1) * conv.output.width <= 1 << 16;
}

Array convolve_by_shallow_product(const Convolution& conv, ConvPass pass, const Array& first,
                                  const Array& second) {
  const auto& product = loops<ProductLoops>();
  const Index taps = conv.weight_shape().elements(1);
  const Index width = conv.output.width;
  const Index filters = conv.filters;
  const Index rows = conv.batch * conv.output.height;

  if (pass == ConvPass::weight_gradient) {
    const Array sums = sum_of_shares(
        {taps, filters}, rows, width * filters, [&](Index begin, Index end, float* dw) {
          Patches patches{conv, first};
          for (Index row = begin; row < end; ++row) {
            const float* const a = patches.of(row);
            const float* const dy = second.span<float>().data() + row * width * filters;
            for (Index f = 0; f < filters; f += product.panel)
              product.multiply({.rows = taps,
                                .depth = width,
                                .a = a,
                                .a_row = width,
                                .a_column = 1,
                                .b = dy + f,
                                .b_row = filters,
                                .c = dw + f,
                                .c_row = filters,
                                .accumulate = row > begin});
          }
        });
    return permute(sums, {1, 0}).reshape(conv.weight_shape());
  }

  const Array weights = permute(second.reshape({filters, taps}), {1, 0});
  Array result = Array::uninitialized(conv.output_shape(), DType::f32);
  float* const y = result.writable<float>().data();
  parallel_for(rows, width * filters, [&](Index begin, Index end) {
    Patches patches{conv, first};
    for (Index row = begin; row < end; ++row) {
      const float* const a = patches.of(row);
      for (Index f = 0; f < filters; f += product.panel)
        product.multiply({.rows = width,
                          .depth = taps,
                          .a = a,
                          .a_row = 1,
                          .a_column = width,
                          .b = weights.span<float>().data() + f,
                          .b_row = filters,
                          .c = y + row * width * filters + f,
                          .c_row = filters,
                          .accumulate = false});
    }
  });
  return result;
}

}  // namespace tare::raw
