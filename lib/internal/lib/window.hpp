// Ops that slide a window over images: convolution and pooling.
#pragma once

#include <string_view>
#include <tare/array.hpp>
#include <tare/layout.hpp>

namespace tare::raw {

struct Window {
  Size2d kernel = 1;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;

  bool operator==(const Window&) const = default;
};

/// A batch of images, and what a window makes of it.
struct Sliding {
  Layout layout = Layout::nchw;
  Index batch = 0;
  Index channels = 0;
  Size2d input = 0;
  Size2d output = 0;
  Window window;

  Shape input_shape() const { return shape_of(channels, input); }
  Shape shape_of(Index depth, Size2d size) const {
    return layout == Layout::nchw ? Shape{batch, depth, size.height, size.width}
                                  : Shape{batch, size.height, size.width, depth};
  }
  bool operator==(const Sliding&) const = default;
};

/// Throws if a size is out of range.
void check_window(std::string_view op, const Window& window);

/// Throws unless `x` has rank 4 and the window is sound and fits it.
Sliding slide(std::string_view op, const Shape& x, Layout layout, const Window& window);

struct Convolution : Sliding {
  Index filters = 0;
  Index groups = 1;

  Shape weight_shape() const {
    return {filters, channels / groups, window.kernel.height, window.kernel.width};
  }
  Shape output_shape() const { return shape_of(filters, output); }
  bool operator==(const Convolution&) const = default;
};

/// Takes the kernel size from `weight`. Throws unless the shapes agree.
Convolution plan_convolution(std::string_view op, const Shape& x, const Shape& weight,
                             Layout layout, Window window, Index groups);

/// `bias` is undefined, or has a value for each channel of the result, added before that is
/// rounded.
Array conv2d(const Convolution& conv, const Array& x, const Array& weight, const Array& bias);
Array conv2d_input_gradient(const Convolution& conv, const Array& dy, const Array& weight,
                            const Array& bias);
Array conv2d_weight_gradient(const Convolution& conv, const Array& x, const Array& dy);

struct Pooled {
  Array values;
  Array winners;  ///< Each maximum's place in its window, in the work dtype and an order of ours.
};

Pooled max_pool2d(const Sliding& pool, const Array& x);

/// The element of `x` at each winner's place, and the transpose of that.
Array gather_winners(const Sliding& pool, const Array& winners, const Array& x);
Array scatter_winners(const Sliding& pool, const Array& winners, const Array& dy);

}  // namespace tare::raw
