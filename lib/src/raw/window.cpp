// Where a window lies on an image, for convolutions and pooling.
#include "lib/window.hpp"

#include <algorithm>

#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare::raw {

void check_window(std::string_view op, const Window& window) {
  const auto require = [&](std::string_view name, Size2d size, Index least) {
    constexpr Index most = 1 << 24;
    if (std::min(size.height, size.width) < least || std::max(size.height, size.width) > most) {
      fail("{}: {} {} is not from {} to {}", op, name, size, least, most);
    }
  };
  require("kernel size", window.kernel, 1);
  require("stride", window.stride, 1);
  require("padding", window.padding, 0);
  require("dilation", window.dilation, 1);
}

Sliding slide(std::string_view op, const Shape& x, Layout layout, const Window& window) {
  if (x.rank() != 4) fail("{}: the input must have 4 axes (input {}, layout {})", op, x, layout);
  check_window(op, window);
  const Size2d input = layout == Layout::nchw ? Size2d{x[2], x[3]} : Size2d{x[1], x[2]};
  const auto output = [&](Index Size2d::*axis) {
    const Index room =
        input.*axis + 2 * window.padding.*axis - window.dilation.*axis * (window.kernel.*axis - 1);
    if (room < 1 || input.*axis < 1) {
      fail("{}: a window of {} with padding {} and dilation {} does not fit (input {}, layout {})",
           op, window.kernel, window.padding, window.dilation, x, layout);
    }
    return divide_up(room, window.stride.*axis);
  };
  return {layout,
          x[0],
          x[channel_axis(layout, 4)],
          input,
          {output(&Size2d::height), output(&Size2d::width)},
          window};
}

Convolution plan_convolution(std::string_view op, const Shape& x, const Shape& weight,
                             Layout layout, Window window, Index groups) {
  if (weight.rank() != 4) fail("{}: the weight must have 4 axes, but has shape {}", op, weight);
  window.kernel = {weight[2], weight[3]};
  const Convolution conv{slide(op, x, layout, window), weight[0], groups};
  if (groups < 1 || conv.filters % groups != 0) {
    fail("{}: {} filters do not divide into {} groups (weight {})", op, conv.filters, groups,
         weight);
  }
  if (conv.channels % groups != 0 || conv.channels / groups != weight[1]) {
    fail(
        "{}: the input has {} channels, but weight {} takes {} in each of {} groups (input {}, "
        "layout {})",
        op, conv.channels, weight, weight[1], groups, x, layout);
  }
  require_valid(op, conv.output_shape());
  return conv;
}

}  // namespace tare::raw
