// A convolution and its two gradients are each other's gradients, so all three are ops.
#include <tare/arithmetic.hpp>
#include <tare/linear_ops.hpp>

#include "autograd/rules.hpp"
#include "lib/fail.hpp"
#include "lib/window.hpp"

namespace tare {
namespace {

using raw::Convolution;

RecordOptions options_of(const Convolution& conv) {
  return {.attributes = {attribute("layout", name_of(conv.layout)),
                         attribute("stride", conv.window.stride),
                         attribute("padding", conv.window.padding),
                         attribute("dilation", conv.window.dilation),
                         {"groups", conv.groups}},
          .saves = Saves::inputs};
}

Tensor input_gradient(const Convolution& conv, const Tensor& dy, const Tensor& weight);
Tensor weight_gradient(const Convolution& conv, const Tensor& x, const Tensor& dy);

Tensor convolve(const Convolution& conv, const Tensor& x, const Tensor& weight) {
  const auto rule = [conv](const Backward& b) {
    return wanted(
        b, [&] { return input_gradient(conv, b.dy(), b.input(1)); },
        [&] { return weight_gradient(conv, b.input(0), b.dy()); });
  };
  return record("conv2d", raw::conv2d(conv, x.value(), weight.value()), {x, weight}, rule,
                options_of(conv));
}

Tensor input_gradient(const Convolution& conv, const Tensor& dy, const Tensor& weight) {
  const auto rule = [conv](const Backward& b) {
    return wanted(
        b, [&] { return convolve(conv, b.dy(), b.input(1)); },
        [&] { return weight_gradient(conv, b.dy(), b.input(0)); });
  };
  return record("conv2d_backward_input",
                raw::conv2d_input_gradient(conv, dy.value(), weight.value()), {dy, weight}, rule,
                options_of(conv));
}

Tensor weight_gradient(const Convolution& conv, const Tensor& x, const Tensor& dy) {
  const auto rule = [conv](const Backward& b) {
    return wanted(
        b, [&] { return input_gradient(conv, b.input(1), b.dy()); },
        [&] { return convolve(conv, b.input(0), b.dy()); });
  };
  return record("conv2d_backward_weight", raw::conv2d_weight_gradient(conv, x.value(), dy.value()),
                {x, dy}, rule, options_of(conv));
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options) {
  require_floating("conv2d", x.value());
  require_floating("conv2d", weight.value(), "the weight");
  require_same_dtype("conv2d", x.value(), weight.value());
  const Convolution conv = raw::plan_convolution(
      "conv2d", x.shape(), weight.shape(), options.layout,
      {.stride = options.stride, .padding = options.padding, .dilation = options.dilation},
      options.groups);
  if (!bias.defined()) return convolve(conv, x, weight);
  if (bias.shape() != Shape{conv.filters} || bias.dtype() != x.dtype()) {
    fail("conv2d: the bias is {}, but the weight is {}", describe(bias.value()),
         describe(weight.value()));
  }
  return convolve(conv, x, weight) +
         (options.layout == Layout::nchw ? bias.reshape({conv.filters, 1, 1}) : bias);
}

}  // namespace tare
