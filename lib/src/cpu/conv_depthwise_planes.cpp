// Depthwise convolutions with vectors along the rows of NCHW. A plane is copied into cache with its
// padding, and split by the phases of the stride, so that each tap is a shift.
#include <vector>

#include "conv_backends.hpp"
#include "conv_blocks.hpp"
#include "depthwise_loops.hpp"
#include "lib/isa.hpp"
#include "patch_loops.hpp"

namespace tare::raw {
namespace {

// How far the last tap lies from the first.
Size2d reach_of(const Window& window) {
  return {(window.kernel.height - 1) * window.dilation.height,
          (window.kernel.width - 1) * window.dilation.width};
}

// Calls `body(a tap's number, its distance from the first)`.
template <class Body>
void for_each_depthwise_tap(const Window& window, const Body& body) {
  for (Index i = 0; i < window.kernel.height; ++i) {
    for (Index j = 0; j < window.kernel.width; ++j)
      body(i * window.kernel.width + j,
           Size2d{i * window.dilation.height, j * window.dilation.width});
  }
}

// The taps of a padded plane, singly and in columns.
class PlaneTaps {
 public:
  explicit PlaneTaps(Index pitch) : pitch_{pitch} {}

  // They must come from the top down.
  void add(PlaneTap tap) {
    taps_.push_back(tap);
    for (auto column = columns_.rbegin(); column != columns_.rend(); ++column) {
      if (column->height == 3 || column->top.offset + column->height * pitch_ != tap.offset)
        continue;
      const Index step = (tap.weight - column->top.weight) / column->height;
      if (column->height == 2 && tap.weight != column->top.weight + 2 * column->weight_step)
        continue;
      *column = {column->top, step, column->height + 1};
      return;
    }
    columns_.push_back({tap, 0, 1});
  }

  PaddedPlane on(const float* data, Size2d outputs) const {
    return {data,   pitch_, taps_.data(), std::ssize(taps_), columns_.data(), std::ssize(columns_),
            outputs};
  }

 private:
  Index pitch_;
  std::vector<PlaneTap> taps_;
  std::vector<TapColumn> columns_;
};

// Padded copies of the planes up to `end`, read in rising order. Small ones are copied several at a
// time: that costs fewer calls, and a read straight after a write of other bounds would stall.
class PlaneCopies {
 public:
  // A plane's copy is each of the `grids`, `spacing` apart.
  PlaneCopies(std::vector<SampleGrid> grids, Index spacing, const float* planes, Index end)
      : grids_{std::move(grids)}, spacing_{spacing}, planes_{planes}, end_{end} {
    values_.clear();
  }

  const float* operator[](Index plane) {
    if (plane >= last_) {
      first_ = plane;
      last_ = std::min(plane + most_, end_);
      float* to = values_.data();
      for (SampleGrid& grid : grids_) {
        grid.planes = last_ - first_;
        grid.image_plane = area(grid.image);
        grid.buffer_plane = size_;
        loops<PatchLoops>().gather(grid, planes_ + first_ * grid.image_plane, to);
        to += spacing_;
      }
    }
    return values_.data() + (plane - first_) * size_;
  }

 private:
  std::vector<SampleGrid> grids_;
  Index spacing_;
  const float* planes_;
  Index end_;
  Index size_ = std::ssize(grids_) * spacing_;
  Index most_ = std::max<Index>(3072 / size_, 1);
  ConvBuffer<> values_{most_ * size_};
  Index first_ = 0;
  Index last_ = 0;
};

// A padded plane of x, as one smaller plane for each phase of the stride.
class InputPhases {
 public:
  InputPhases(const Convolution& conv, const float* x, Index end)
      : conv_{conv},
        size_{conv.output.height + reach_of(conv.window).height / conv.window.stride.height,
              conv.output.width + reach_of(conv.window).width / conv.window.stride.width},
        pitch_{round_up(size_.width, lanes_)},
        spacing_{size_.height * pitch_ + lanes_},
        copies_{grids(), spacing_, x, end} {
    const Size2d stride = conv.window.stride;
    for_each_depthwise_tap(conv.window, [&](Index tap, Size2d at) {
      const Index phase = at.height % stride.height * stride.width + at.width % stride.width;
      taps_.add(
          {phase * spacing_ + at.height / stride.height * pitch_ + at.width / stride.width, tap});
    });
  }

  PaddedPlane operator[](Index plane) { return taps_.on(copies_[plane], conv_.output); }

 private:
  std::vector<SampleGrid> grids() const {
    const Window& window = conv_.window;
    std::vector<SampleGrid> phases;
    for (Index i = 0; i < window.stride.height; ++i) {
      for (Index j = 0; j < window.stride.width; ++j) {
        phases.push_back({.image = conv_.input,
                          .origin = {i - window.padding.height, j - window.padding.width},
                          .stride = window.stride,
                          .count = size_,
                          .pitch = pitch_});
      }
    }
    return phases;
  }

  Index lanes_ = loops<PatchLoops>().lanes;
  const Convolution& conv_;
  Size2d size_;
  Index pitch_;
  Index spacing_;
  PlaneCopies copies_;
  PlaneTaps taps_{pitch_};
};

void planes_output(const Convolution& conv, const ConvOperands& operands) {
  const auto correlate = loops<DepthwiseLoops>().correlate_plane;
  const Index each = conv.filters / conv.channels;
  const Index kernel = area(conv.window.kernel);
  const Index outputs = area(conv.output);
  parallel_for(conv.batch * conv.channels, each * outputs * 2, [&](Index begin, Index end) {
    InputPhases phases{conv, operands.first, end};
    for (Index i = begin; i < end; ++i) {
      const PaddedPlane plane = phases[i];
      for (Index j = i * each; j < (i + 1) * each; ++j) {
        const Index filter = j % conv.filters;
        correlate(plane, operands.second + filter * kernel,
                  operands.bias != nullptr ? operands.bias[filter] : 0.F,
                  operands.result + j * outputs, operands.first + (i + 1) * area(conv.input));
      }
    }
  });
}

// Each phase of dx is a correlation of the padded dy with the taps that reach that phase.
void planes_input_gradient(const Convolution& conv, const ConvOperands& operands) {
  const Index lanes = loops<PatchLoops>().lanes;
  const DepthwiseLoops& run = loops<DepthwiseLoops>();
  const Window& window = conv.window;
  const Size2d stride = window.stride;
  const Index each = conv.filters / conv.channels;
  const Index inputs = area(conv.input);
  const Size2d count{divide_up(conv.input.height, stride.height),
                     divide_up(conv.input.width, stride.width)};
  const auto margin_of = [&](Index Size2d::*axis) {
    return std::max<Index>(reach_of(window).*axis - window.padding.*axis, 0) / stride.*axis;
  };
  const Size2d margin{margin_of(&Size2d::height), margin_of(&Size2d::width)};
  const Size2d size{margin.height + count.height + divide_up(window.padding.height, stride.height),
                    margin.width + count.width + divide_up(window.padding.width, stride.width)};
  const Index pitch = round_up(size.width, lanes);

  std::vector<PlaneTaps> phases(static_cast<std::size_t>(area(stride)), PlaneTaps{pitch});
  for (Index phase = 0; phase < area(stride); ++phase) {
    for_each_depthwise_tap(window, [&](Index tap, Size2d at) {
      // From the last tap to the first, which is from the top of dy down.
      const Size2d reach = reach_of(window);
      const Index down = phase / stride.width + window.padding.height - reach.height + at.height;
      const Index right = phase % stride.width + window.padding.width - reach.width + at.width;
      if (down % stride.height != 0 || right % stride.width != 0) return;
      phases[phase].add(
          {(margin.height + down / stride.height) * pitch + margin.width + right / stride.width,
           area(window.kernel) - 1 - tap});
    });
  }

  const bool has_one_term = each * area(stride) == 1;
  parallel_for(conv.batch * conv.channels, each * inputs * 2, [&](Index begin, Index end) {
    const SampleGrid padded{.image = conv.output,
                            .origin = {-margin.height, -margin.width},
                            .count = size,
                            .pitch = pitch};
    PlaneCopies dy{{padded}, size.height * pitch + lanes, operands.first, end * each};
    const ConvBuffer terms{has_one_term ? 1 : area(stride) * area(count)};
    for (Index i = begin; i < end; ++i) {
      float* const dx = operands.result + i * inputs;
      const float bias = operands.bias != nullptr ? operands.bias[i % conv.channels] : 0.F;

      for (Index j = i * each; j < (i + 1) * each; ++j) {
        for (Index phase = 0; phase < area(stride); ++phase) {
          run.correlate_plane(phases[phase].on(dy[j], count),
                              operands.second + j % conv.filters * area(window.kernel),
                              j == i * each ? bias : 0.F,
                              has_one_term ? dx : terms.data() + phase * area(count),
                              operands.first + (j + 1) * area(conv.output));
        }
        if (!has_one_term) run.merge_phases(terms.data(), stride, conv.input, j > i * each, dx);
      }
    }
  });
}

void planes_weight_gradient(const Convolution& conv, const ConvOperands& operands) {
  const auto add_gradient = loops<DepthwiseLoops>().plane_weight_gradient;
  const Index each = conv.filters / conv.channels;
  const Index kernel = area(conv.window.kernel);
  const Index outputs = area(conv.output);
  const PixelBlocks blocks{conv.output, 4096};  // whose sums are in f32
  const ConvBuffer<double> total{conv.filters * kernel};
  const auto add_planes = [&](Index begin, Index end, double* dw) {
    InputPhases phases{conv, operands.first, end};
    std::fill_n(dw, total.size(), 0.);
    for (Index i = begin; i < end; ++i) {
      const PaddedPlane plane = phases[i];
      for (Index b = 0; b < blocks.count(); ++b) {
        const PixelBlock block = blocks[b];
        PaddedPlane part = plane;
        part.data += block.top * plane.pitch + block.left;
        part.outputs = block.size;
        for (Index j = i * each; j < (i + 1) * each; ++j)
          add_gradient(part, operands.second + j * outputs + block.first,
                       dw + j % conv.filters * kernel);
      }
    }
  };
  sum_over_ranges(conv.batch * conv.channels, each * outputs * 2, total.data(), total.size(),
                  add_planes);
  std::copy_n(total.data(), total.size(), operands.result);
}

}  // namespace

bool suits_depthwise_planes(const Convolution& conv) {
  const Window& window = conv.window;
  // The copy of a plane must not be mostly padding.
  return conv.layout == Layout::nchw && conv.groups > 1 && conv.groups == conv.channels &&
         area(window.stride) <= 16 && area(window.kernel) <= 1024 &&
         window.padding.height <= 2 * conv.input.height &&
         window.padding.width <= 2 * conv.input.width;
}

void convolve_depthwise_planes(const Convolution& conv, ConvPass pass,
                               const ConvOperands& operands) {
  if (pass == ConvPass::output) return planes_output(conv, operands);
  if (pass == ConvPass::input_gradient) return planes_input_gradient(conv, operands);
  planes_weight_gradient(conv, operands);
}

}  // namespace tare::raw
