// Depthwise convolutions with vectors along the channels, in which each tap points at a pixel. NCHW
// planes too small to fill vectors are transposed in cache, some channels at a time.
#include <vector>

#include "conv_backends.hpp"
#include "conv_blocks.hpp"
#include "depthwise_loops.hpp"
#include "lib/isa.hpp"
#include "patch_loops.hpp"

namespace tare::raw {
namespace {

struct ChannelRange {
  Index first;
  Index count;
};

// For each place of the result along an axis and each tap, the place that it reads, or -1.
std::vector<Index> sources_along(const Convolution& conv, bool is_forward, Index Size2d::*axis) {
  const Window& window = conv.window;
  const Index kernel = window.kernel.*axis;
  std::vector<Index> sources((is_forward ? conv.output : conv.input).*axis * kernel, -1);
  for (Index out = 0; out < conv.output.*axis; ++out) {
    for (Index tap = 0; tap < kernel; ++tap) {
      const Index in =
          out * window.stride.*axis + tap * window.dilation.*axis - window.padding.*axis;
      if (in >= 0 && in < conv.input.*axis)
        sources[(is_forward ? out : in) * kernel + tap] = is_forward ? in : out;
    }
  }
  return sources;
}

// y or dx, in spans of a row. Pixels of dx are taken a stride apart, as those have the same taps.
struct PixelCorrelation {
  PixelCorrelation(const Convolution& given, ConvPass pass, const ConvOperands& operands)
      : conv{given}, is_forward{pass == ConvPass::output}, bias{operands.bias} {
    loops<PatchLoops>().transpose(operands.second, area(kernel), weights.data(), conv.channels,
                                  conv.channels, area(kernel));
  }

  // The images hold those channels alone. Spans are counted through them.
  void run(const float* images, float* result, ChannelRange channels, Index begin,
           Index end) const {
    const auto correlate = loops<DepthwiseLoops>().correlate_pixels;
    std::vector<PixelTap> taps(area(kernel));
    for (Index i = begin; i < end; ++i) {
      const Index row = i / spans;
      const float* const image = images + row / to.height * area(from) * channels.count;
      const Index left = i % spans * span;
      for (Index first = left; first < std::min(left + step, to.width); ++first) {
        Index places[pixels_at_once];
        float* outputs[pixels_at_once];
        for (Index p = 0; p < pixels_at_once; ++p) {
          places[p] = first + p * step < to.width ? first + p * step : first;
          outputs[p] = result + (row * to.width + places[p]) * channels.count;
        }
        const Index count = list_taps(image, channels, row % to.height, places, taps.data());
        correlate(taps.data(), count, channels.count,
                  bias != nullptr ? bias + channels.first : zeros.data(), outputs);
      }
    }
  }

  // Leaves out those that see only padding, and returns how many remain.
  Index list_taps(const float* image, ChannelRange channels, Index row, const Index* places,
                  PixelTap* taps) const {
    PixelTap* tap = taps;
    for (Index j = 0; j < kernel.width; ++j) {
      Index seen[pixels_at_once];
      for (Index p = 0; p < pixels_at_once; ++p) seen[p] = columns[places[p] * kernel.width + j];
      if (*std::max_element(seen, seen + pixels_at_once) < 0) continue;
      for (Index i = 0; i < kernel.height; ++i) {
        const Index seen_row = rows[row * kernel.height + i];
        if (seen_row < 0) continue;
        const float* const line = image + seen_row * from.width * channels.count;
        tap->weights = weights.data() + (i * kernel.width + j) * conv.channels + channels.first;
        for (Index p = 0; p < pixels_at_once; ++p)
          tap->inputs[p] = seen[p] < 0 ? zeros.data() : line + seen[p] * channels.count;
        ++tap;
      }
    }
    return tap - taps;
  }

  const Convolution& conv;
  const bool is_forward;
  const float* const bias;
  const Size2d kernel = conv.window.kernel;
  const Size2d from = is_forward ? conv.input : conv.output;
  const Size2d to = is_forward ? conv.output : conv.input;
  const Index step = is_forward ? 1 : conv.window.stride.width;
  const Index span = step * pixels_at_once;
  const Index spans = divide_up(to.width, span);  // in a row
  const std::vector<Index> rows = sources_along(conv, is_forward, &Size2d::height);
  const std::vector<Index> columns = sources_along(conv, is_forward, &Size2d::width);
  const std::vector<float> zeros = std::vector<float>(conv.channels);
  const ConvBuffer<> weights{area(kernel) * conv.channels};
};

// The weight's gradient as [taps, channels], in spans of a row of dy.
struct PixelGradient {
  // As above. It adds to `sums`.
  void run(const float* x, const float* dy, ChannelRange channels, Index begin, Index end,
           float* sums) const {
    const auto add_gradient = loops<DepthwiseLoops>().pixel_weight_gradient;
    const Window& window = conv.window;
    const auto outputs_before = [&](Index distance) {
      return divide_up(std::max<Index>(distance, 0), window.stride.width);
    };
    std::vector<TapRun> runs(area(window.kernel));
    for (Index i = begin; i < end; ++i) {
      const Index row = i / spans;
      const Index image = row / conv.output.height;
      const Index top = row % conv.output.height * window.stride.height - window.padding.height;
      const Index start = i % spans * span;
      Index count = 0;
      for (Index j = 0; j < window.kernel.width; ++j) {
        const Index left = j * window.dilation.width - window.padding.width;
        const Index first = std::max(start, outputs_before(-left));
        const Index last =
            std::min({start + span, conv.output.width, outputs_before(conv.input.width - left)});
        for (Index k = 0; first < last && k < window.kernel.height; ++k) {
          const Index y = top + k * window.dilation.height;
          if (y < 0 || y >= conv.input.height) continue;
          const Index pixel = (image * conv.input.height + y) * conv.input.width + left +
                              first * window.stride.width;
          runs[count++] = {x + pixel * channels.count,
                           dy + (row * conv.output.width + first) * channels.count, last - first,
                           sums + (k * window.kernel.width + j) * pitch + channels.first};
        }
      }
      add_gradient(runs.data(), count, channels.count, window.stride.width);
    }
  }

  const Convolution& conv;
  const Index pitch = round_up(conv.channels, floats_in_a_line);
  const Index span = even_piece(conv.output.width, 48);
  const Index spans = divide_up(conv.output.width, span);  // in a row
};

// The planes of an NCHW batch in bundles. An image's last takes the channels that are left over.
struct PlaneBundles {
  static constexpr Index size = 128;

  ChannelRange channels_of(Index bundle) const {
    const Index first = bundle % in_an_image * size;
    return {first, first + 2 * size > conv.channels ? conv.channels - first : size};
  }
  Index first_plane(Index bundle) const {
    return bundle / in_an_image * conv.channels + channels_of(bundle).first;
  }
  void read(Index bundle, const float* images, Size2d image, const ConvBuffer<>& pixels) const {
    const Index count = channels_of(bundle).count;
    loops<PatchLoops>().transpose(images + first_plane(bundle) * area(image), area(image),
                                  pixels.data(), count, count, area(image));
  }

  const Convolution& conv;
  const Index in_an_image = std::max<Index>(conv.channels / size, 1);
  const Index largest = conv.channels - (in_an_image - 1) * size;
  const Index count = conv.batch * in_an_image;
  const Index cost = 2 * largest * area(conv.input);
};

void correlate_by_pixel(const Convolution& conv, ConvPass pass, const ConvOperands& operands) {
  const PixelCorrelation c{conv, pass, operands};
  const Index spans = c.to.height * c.spans;
  if (conv.layout == Layout::nhwc) {
    return parallel_for(conv.batch * spans, 2 * c.span * conv.channels,
                        [&](Index begin, Index end) {
                          c.run(operands.first, operands.result, {0, conv.channels}, begin, end);
                        });
  }
  const PlaneBundles bundles{conv};
  parallel_for(bundles.count, bundles.cost, [&](Index begin, Index end) {
    const ConvBuffer from{area(c.from) * bundles.largest};
    const ConvBuffer to{area(c.to) * bundles.largest};
    for (Index i = begin; i < end; ++i) {
      const ChannelRange channels = bundles.channels_of(i);
      bundles.read(i, operands.first, c.from, from);
      c.run(from.data(), to.data(), channels, 0, spans);
      loops<PatchLoops>().transpose(to.data(), channels.count,
                                    operands.result + bundles.first_plane(i) * area(c.to),
                                    area(c.to), area(c.to), channels.count);
    }
  });
}

void weight_gradient_by_pixel(const Convolution& conv, const ConvOperands& operands) {
  const PixelGradient g{conv};
  const PlaneBundles bundles{conv};
  const Index taps = area(conv.window.kernel);
  const Index spans = conv.output.height * g.spans;
  const ConvBuffer total{taps * g.pitch};
  const auto add_spans = [&](Index begin, Index end, float* sums) {
    std::fill_n(sums, total.size(), 0.F);
    g.run(operands.first, operands.second, {0, conv.channels}, begin, end, sums);
  };
  const auto add_bundles = [&](Index begin, Index end, float* sums) {
    std::fill_n(sums, total.size(), 0.F);
    const ConvBuffer x{area(conv.input) * bundles.largest};
    const ConvBuffer dy{area(conv.output) * bundles.largest};
    for (Index i = begin; i < end; ++i) {
      bundles.read(i, operands.first, conv.input, x);
      bundles.read(i, operands.second, conv.output, dy);
      g.run(x.data(), dy.data(), bundles.channels_of(i), 0, spans, sums);
    }
  };
  if (conv.layout == Layout::nhwc) {
    sum_over_ranges(conv.batch * spans, 2 * g.span * conv.channels, total.data(), total.size(),
                    add_spans);
  } else {
    sum_over_ranges(bundles.count, bundles.cost, total.data(), total.size(), add_bundles);
  }
  loops<PatchLoops>().transpose(total.data(), g.pitch, operands.result, taps, taps, conv.channels);
}

}  // namespace

bool suits_depthwise_pixels(const Convolution& conv, ConvPass pass) {
  const Index largest_small_plane = pass == ConvPass::weight_gradient ? 256 : 150;
  return conv.groups > 1 && conv.groups == conv.channels && conv.filters == conv.channels &&
         conv.channels >= loops<PatchLoops>().lanes &&
         (conv.layout == Layout::nhwc || area(conv.output) <= largest_small_plane ||
          conv.output.width < 4);
}

void convolve_depthwise_pixels(const Convolution& conv, ConvPass pass,
                               const ConvOperands& operands) {
  if (pass == ConvPass::weight_gradient) return weight_gradient_by_pixel(conv, operands);
  correlate_by_pixel(conv, pass, operands);
}

}  // namespace tare::raw
