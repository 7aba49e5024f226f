// A convolution of volumes as convolutions of images. Each slice of the output is an image, whose
// input has the slices under its window side by side as channels. A few are made at a time.
#include <algorithm>

#include "../cpu/copy_loops.hpp"
#include "conv_call.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

constexpr Index elements_at_once = 1 << 17;  // in a thread's images, which stay in cache

// One side of the convolution: x and dx, or y and dy.
class SlicedSide {
 public:
  // `along` says which slices of a volume an output slice meets, and `taps` how many at a time.
  SlicedSide(const Convolution& conv, Index channels, Size2d size, DepthWindow along, Index taps)
      : is_planar_{conv.layout == Layout::nchw},
        groups_{conv.groups},
        channels_{channels / conv.groups},
        pixels_{size.height * size.width},
        along_{along},
        taps_{taps} {}

  // The images of the output slices from `first` on, counted through the batch.
  Array unfolded(const Array& volumes, const Shape& shape, Index first, Index first_tap) const {
    Array images = Array::uninitialized(shape, volumes.dtype());
    constexpr double zero = 0;  // in any dtype
    for_each_run(
        volumes, images, first, first_tap,
        [&](const Shape& box, const View& volume, const View& image) {
          move(box, image,
               volume.data != nullptr ? volume : View{&zero, image.element_size, {0, 0, 0, 0}}, {});
        });
    return images;
  }

  // Its transpose, which adds to `volumes` or writes them. Nothing else holds those.
  void fold(const Array& volumes, const Array& images, Index first, Index first_tap,
            bool adds) const {
    for_each_run(volumes, images, first, first_tap,
                 [&](const Shape& box, const View& volume, const View& image) {
                   if (volume.data != nullptr)
                     move(box, volume, image, adds ? std::optional{images.dtype()} : std::nullopt);
                 });
  }

  // Whether each slice of a volume is in exactly one image.
  bool is_tiled() const {
    return along_.kernel == taps_ && along_.stride == taps_ && along_.padding == 0 &&
           (along_.dilation == 1 || taps_ == 1) && along_.input == along_.output * taps_;
  }

  // A bias for the volumes' channels, as one for the images'.
  Array bias_of_images(const Array& bias) const {
    return broadcast_to(bias.reshape({groups_, 1, channels_}), {groups_, taps_, channels_})
        .reshape({-1});
  }

 private:
  // Copies, or adds in that dtype.
  static void move(const Shape& box, const View& to, const View& from, std::optional<DType> adds) {
    const CopyLoops& run = loops<CopyLoops>();
    LoopNest{box, {to, from}}.run([&](const Block& block) {
      adds ? run.add(*adds, block) : run.copy(to.element_size, block);
    });
  }

  // Calls `body(box, view of the volumes, view of the images)`. The first is null in the padding.
  // The channels of an image count through the groups, then the taps, then those of a group.
  template <class Body>
  void for_each_run(const Array& volumes, const Array& images, Index first, Index first_tap,
                    const Body& body) const {
    const DType dtype = volumes.dtype();
    const Index all = groups_ * channels_;
    const Index slice = is_planar_ ? pixels_ : pixels_ * all;
    const Index channel = is_planar_ ? along_.input * pixels_ : 1;
    const Index image_channel = is_planar_ ? pixels_ : 1;
    const Index image = all * taps_ * pixels_;
    const Index end = first + images.shape()[0];
    for (Index sample = first / along_.output; sample * along_.output < end; ++sample) {
      const Index base = sample * along_.output;
      for (Index tap = 0; tap < taps_; ++tap) {
        const Index shift = (first_tap + tap) * along_.dilation - along_.padding;
        const auto outputs_before = [&](Index input) {
          return divide_up(std::max<Index>(input - shift, 0), along_.stride);
        };
        const auto visit = [&](Index from, Index to, bool is_inside) {
          from = std::max(from, first - base);
          to = std::min({to, end - base, along_.output});
          if (from >= to) return;
          const Index in_volumes =
              sample * along_.input * all * pixels_ + (from * along_.stride + shift) * slice;
          const Index in_images = (base + from - first) * image + tap * channels_ * image_channel;
          body(
              ordered(to - from, groups_, channels_, pixels_),
              View{is_inside ? advance(volumes.data(), in_volumes, dtype) : nullptr, size_of(dtype),
                   ordered(along_.stride * slice, channels_ * channel, channel,
                           is_planar_ ? 1 : all)},
              View{advance(images.data(), in_images, dtype), size_of(dtype),
                   ordered(image, taps_ * channels_ * image_channel, image_channel,
                           is_planar_ ? 1 : all * taps_)});
        };
        visit(0, outputs_before(0), false);
        visit(outputs_before(0), outputs_before(along_.input), true);
        visit(outputs_before(along_.input), along_.output, false);
      }
    }
  }

  // As they lie in memory.
  Shape ordered(Index slice, Index group, Index channel, Index pixel) const {
    return is_planar_ ? Shape{slice, group, channel, pixel} : Shape{slice, pixel, group, channel};
  }

  bool is_planar_;
  Index groups_;
  Index channels_;  // in a group
  Index pixels_;
  DepthWindow along_;
  Index taps_;
};

}  // namespace

Array convolve_by_slices(const ConvCall& call) {
  const Convolution& conv = call.conv;
  const DepthWindow depth = conv.depth.value_or(DepthWindow{1, 1, 1, 1, 0, 1});
  // A depthwise convolution stays one by taking a tap at a time.
  const Index taps = conv.groups > 1 && conv.groups == conv.channels ? 1 : depth.kernel;
  const SlicedSide x{conv, conv.channels, conv.input, depth, taps};
  const SlicedSide y{conv, conv.filters, conv.output, {depth.output, depth.output, 1, 1, 0, 1}, 1};
  Convolution flat = conv;
  flat.depth.reset();
  flat.channels *= taps;

  // Weights are held as [sets of taps, filters, taps, channels, height x width].
  const Shape weight = conv.weight_shape();
  const Index sets = depth.kernel / taps;
  const Shape stored{weight[0], weight[1], sets, taps, weight.elements(3)};
  const bool for_weight = call.pass == ConvPass::weight_gradient;
  const DType dtype = work_dtype(call.first.dtype());
  const Array weights =
      for_weight ? Array{} : permute(call.second.reshape(stored), {2, 0, 3, 1, 4});
  const Shape held{sets, weight[0], taps, weight[1], stored[4]};
  // Where each element of the result has one term, the images get the bias and are only copied.
  const SlicedSide& made = call.pass == ConvPass::output ? y : x;
  const bool adds = for_weight || sets > 1 || !made.is_tiled();
  const Array bias = !adds && call.bias.defined() ? made.bias_of_images(call.bias) : Array{};
  Array result = !adds ? Array::uninitialized(call.result_shape(), dtype)
                 : call.bias.defined()
                     ? broadcast_to(call.spread_bias(), call.result_shape())
                     : Array::full(for_weight ? held : call.result_shape(), 0, dtype);
  result.writable_data();  // which a broadcast may have shared with the bias

  flat.batch = 1;
  const Index slices = conv.batch * depth.output;
  const Index each = flat.input_shape().elements() + flat.output_shape().elements();
  const Index most = std::max(elements_at_once * num_threads(), 4 * weight.elements()) / each;
  const Index chunk = round_up(divide_up(slices, divide_up(slices, most + 1)), num_threads());
  for (Index first = 0; first < slices; first += chunk) {
    flat.batch = std::min(chunk, slices - first);
    const auto convolved = [&](const Array& a, const Array& b) {
      return convolve_unrounded({flat, call.pass, a, b, bias, true});
    };
    const Array dy =
        call.pass == ConvPass::output
            ? Array{}
            : y.unfolded(for_weight ? call.second : call.first, flat.output_shape(), first, 0);
    for (Index set = 0; set < sets; ++set) {
      const Slice part{0, set, 1, 1};
      const auto inputs = [&] { return x.unfolded(call.first, flat.input_shape(), first, set); };
      const auto filters = [&] { return read_slice(weights, part).reshape(flat.weight_shape()); };
      if (call.pass == ConvPass::output) {
        y.fold(result, convolved(inputs(), filters()), first, 0, adds);
      } else if (call.pass == ConvPass::input_gradient) {
        x.fold(result, convolved(dy, filters()), first, set, adds);
      } else {
        add_to_slice(result, part,
                     convolved(inputs(), dy).reshape({1, weight[0], taps, weight[1], stored[4]}));
      }
    }
  }
  return for_weight ? permute(result, {1, 3, 0, 2, 4}).reshape(weight) : result;
}

}  // namespace tare::raw
