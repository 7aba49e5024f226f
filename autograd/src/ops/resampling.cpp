#include <algorithm>
#include <tare/resampling.hpp>
#include <tare/shaping.hpp>

#include "autograd/rules.hpp"
#include "autograd/trace.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/window.hpp"
#include "remap.hpp"

namespace tare {
namespace {

constexpr Index longest_side = Index{1} << 24;

raw::AxisMap padding_map(int axis, Index size, Index before, Index after, PadMode mode) {
  raw::AxisMap map{axis, size};
  for (Index i = -before; i < size + after; ++i, map.end_position()) {
    const Index edge = std::clamp<Index>(i, 0, size - 1);
    map.add(mode == PadMode::reflect ? 2 * edge - i : edge);
  }
  return map;
}

raw::AxisMap resizing_map(int axis, Index from, Index to, const ResizeOptions& options) {
  const auto ratio = [](Index a, Index b) {
    return b > 0 ? static_cast<double>(a) / static_cast<double>(b) : 0;
  };
  raw::AxisMap map{axis, from};
  for (Index i = 0; i < to; ++i, map.end_position()) {
    if (options.mode == ResizeMode::nearest) {
      map.add(i * from / to);
      continue;
    }
    const double centre = options.align_corners ? ratio(i * (from - 1), to - 1)
                                                : ratio((2 * i + 1) * from - to, 2 * to);
    const double place = std::clamp(centre, 0.0, static_cast<double>(from - 1));
    const auto left = static_cast<Index>(place);
    const double beyond = place - static_cast<double>(left);
    map.add(left, 1 - beyond);
    if (beyond > 0) map.add(left + 1, beyond);
  }
  return map;
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<Index>& amounts, const PadOptions& options) {
  require_defined("pad", x.value());
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * Index{x.rank()}) {
    fail("pad: needs two amounts for each padded axis, but got {} for shape {}", amounts.size(),
         x.shape());
  }
  // The gradient of a corner is summed along each axis in turn, which 16 bits would round.
  const bool widens =
      options.mode != PadMode::constant && amounts.size() > 2 && size_of(x.dtype()) == 2;
  Tensor y = widens ? x.to(DType::f32) : x;
  for (std::size_t i = 0; i < amounts.size(); i += 2) {
    const int axis = x.rank() - 1 - static_cast<int>(i / 2);
    const Index size = x.shape()[axis];
    const Index before = amounts[i];
    const Index after = amounts[i + 1];
    if (before == 0 && after == 0) continue;
    const Index most = options.mode == PadMode::reflect                  ? size - 1
                       : options.mode == PadMode::replicate && size == 0 ? 0
                                                                         : longest_side;
    if (std::min(before, after) < 0 || std::max(before, after) > most) {
      fail("pad: amounts {} and {} are not from 0 to {} for axis {} of shape {}", before, after,
           most, axis, x.shape());
    }
    const auto margin = [&](Index amount) {
      Shape shape = y.shape();
      shape[axis] = amount;
      return full(shape, options.value, x.dtype());
    };
    const Tensor padded =
        options.mode == PadMode::constant
            ? concat({margin(before), y, margin(after)}, axis)
            : record_remap("pad", y, {padding_map(axis, size, before, after, options.mode)});
    y = note_equivalent(padded, "pad", {y},
                        {{"axis", Index{axis}},
                         {"amounts", Shape{before, after}},
                         {"mode", static_cast<Index>(options.mode)},
                         {"value", options.value}});
  }
  return y.to(x.dtype());
}

Tensor resize(const Tensor& x, Size2d size, const ResizeOptions& options) {
  const bool is_nearest = options.mode == ResizeMode::nearest;
  is_nearest ? require_defined("resize", x.value()) : require_floating("resize", x.value());
  const Size2d given = raw::slide("resize", x.shape(), options.layout, {}).input;
  if (std::min(size.height, size.width) < 1 ||
      std::max({size.height, size.width, given.height, given.width}) > longest_side) {
    fail("resize: sizes {} and {} are not from 1 to {}", given, size, longest_side);
  }
  if (is_nearest && options.align_corners) fail("resize: align_corners is for the bilinear mode");
  const int height = raw::height_axis(options.layout);
  return record_remap("resize", x,
                      {resizing_map(height + 1, given.width, size.width, options),
                       resizing_map(height, given.height, size.height, options)},
                      {attribute("layout", name_of(options.layout)),
                       attribute("size", size),
                       attribute("mode", is_nearest ? "nearest" : "bilinear"),
                       {"align_corners", options.align_corners}});
}

}  // namespace tare
