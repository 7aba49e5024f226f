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
  std::vector maps{resizing_map(height + 1, given.width, size.width, options),
                   resizing_map(height, given.height, size.height, options)};
  // The pass along the width costs more, so it gets the image that has fewer rows.
  if (size.height < given.height) std::swap(maps[0], maps[1]);
  return record_remap("resize", x, std::move(maps),
                      {attribute("layout", name_of(options.layout)),
                       attribute("size", size),
                       attribute("mode", is_nearest ? "nearest" : "bilinear"),
                       {"align_corners", options.align_corners}});
}

}  // namespace tare
