// A convolution and its two gradients are each other's gradients, so all three are ops.
#include <tare/linear_ops.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "autograd/casting.hpp"
#include "autograd/rules.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"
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

Tensor input_gradient(const Convolution& conv, const Tensor& dy, const Tensor& weight,
                      const Tensor& bias = {});
Tensor weight_gradient(const Convolution& conv, const Tensor& x, const Tensor& dy);

Tensors inputs_with_bias(const Tensor& images, const Tensor& weight, const Tensor& bias) {
  return bias.defined() ? Tensors{images, weight, bias} : Tensors{images, weight};
}

Tensor bias_gradient(const Convolution& conv, const Backward& b) {
  if (!b.needs(2)) return {};
  return sum(b.dy(), conv.layout == Layout::nchw ? Axes{0, 2, 3} : Axes{0, 1, 2});
}

Tensor convolve(const Convolution& conv, const Tensor& x, const Tensor& weight,
                const Tensor& bias = {}) {
  const auto rule = [conv, has_bias = bias.defined()](const Backward& b) {
    Tensors gradients = wanted(
        b, [&] { return input_gradient(conv, b.dy(), b.input(1)); },
        [&] { return weight_gradient(conv, b.input(0), b.dy()); });
    if (has_bias) gradients.push_back(bias_gradient(conv, b));
    return gradients;
  };
  return record("conv2d", raw::conv2d(conv, x.value(), weight.value(), bias.value()),
                inputs_with_bias(x, weight, bias), rule, options_of(conv));
}

// The bias is for a transposed convolution.
Tensor input_gradient(const Convolution& conv, const Tensor& dy, const Tensor& weight,
                      const Tensor& bias) {
  const auto rule = [conv, has_bias = bias.defined()](const Backward& b) {
    Tensors gradients = wanted(
        b, [&] { return convolve(conv, b.dy(), b.input(1)); },
        [&] { return weight_gradient(conv, b.dy(), b.input(0)); });
    if (has_bias) gradients.push_back(bias_gradient(conv, b));
    return gradients;
  };
  return record("conv2d_backward_input",
                raw::conv2d_input_gradient(conv, dy.value(), weight.value(), bias.value()),
                inputs_with_bias(dy, weight, bias), rule, options_of(conv));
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

void check_inputs(std::string_view op, const Tensor& x, const Tensor& weight, int rank) {
  require_floating(op, x.value());
  require_floating(op, weight.value(), "the weight");
  require_same_dtype(op, x.value(), weight.value());
  if (x.rank() != rank || weight.rank() != rank)
    fail("{}: input {} and weight {} must have {} axes", op, x.shape(), weight.shape(), rank);
}

void check_conv_bias(std::string_view op, const Tensor& x, const Tensor& bias, Index channels) {
  if (bias.defined() && (bias.shape() != Shape{channels} || bias.dtype() != x.dtype())) {
    fail("{}: the bias is {}, but must be {} [{}]", op, describe(bias.value()), x.dtype(),
         channels);
  }
}

Tensor convolution(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const Conv2dOptions& options) {
  check_inputs(op, x, weight, 4);
  const Convolution conv = raw::plan_convolution(
      op, x.shape(), weight.shape(), options.layout,
      {.stride = options.stride, .padding = options.padding, .dilation = options.dilation},
      options.groups);
  check_conv_bias(op, x, bias, conv.filters);
  return convolve(conv, x, weight, bias);
}

// It is the input gradient of the convolution that would take its result back to x.
Tensor transposed(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const ConvTranspose2dOptions& options) {
  check_inputs(op, x, weight, 4);
  const Shape& w = weight.shape();
  const raw::Window window{{w[2], w[3]}, options.stride, options.padding, options.dilation};
  raw::check_window(op, window);
  const raw::Sliding given = raw::slide(op, x.shape(), options.layout, {});
  if (given.channels != w[0] || options.groups < 1 || w[0] % options.groups != 0 ||
      w[1] > max_elements / options.groups) {
    fail("{}: weight {} in {} groups does not take {} channels (input {}, layout {})", op, w,
         options.groups, given.channels, x.shape(), options.layout);
  }
  const auto grown = [&](Index Size2d::*axis) {
    const Index extra = options.output_padding.*axis;
    if (extra < 0 || extra >= window.stride.*axis)
      fail("{}: output_padding {} must be from 0 to below the stride {}", op,
           options.output_padding, window.stride);
    if (given.input.*axis > max_elements / window.stride.*axis)
      fail("{}: stride {} makes over 2^40 places of input {}", op, window.stride, x.shape());
    const Index size = (given.input.*axis - 1) * window.stride.*axis +
                       window.dilation.*axis * (window.kernel.*axis - 1) + 1 -
                       2 * window.padding.*axis + extra;
    if (size < 1)
      fail("{}: padding {} leaves nothing (input {}, weight {})", op, window.padding, x.shape(), w);
    return size;
  };
  const Shape shape =
      given.shape_of(w[1] * options.groups, {grown(&Size2d::height), grown(&Size2d::width)});
  require_valid(op, shape);
  const Convolution conv =
      raw::plan_convolution(op, shape, w, options.layout, window, options.groups);
  check_conv_bias(op, x, bias, conv.channels);
  return input_gradient(conv, x, weight, bias);
}

// Runs a 2-D op on sequences, as images of height 1.
template <class Op, class Options>
Tensor on_sequences(std::string_view op, const Op& on_images, const Tensor& x, const Tensor& weight,
                    const Tensor& bias, const Options& options) {
  check_inputs(op, x, weight, 3);
  const int height = raw::height_axis(options.layout);
  return squeeze(on_images(op, unsqueeze(x, height), unsqueeze(weight, 2), bias, options), height);
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options) {
  return convolution("conv2d", narrowed(x), narrowed(weight), narrowed(bias), options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options) {
  return transposed("conv_transpose2d", narrowed(x), narrowed(weight), narrowed(bias), options);
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv1dOptions& options) {
  return on_sequences("conv1d", convolution, narrowed(x), narrowed(weight), narrowed(bias),
                      Conv2dOptions{options.layout,
                                    {1, options.stride},
                                    {0, options.padding},
                                    {1, options.dilation},
                                    options.groups});
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dOptions& options) {
  return on_sequences("conv_transpose1d", transposed, narrowed(x), narrowed(weight), narrowed(bias),
                      ConvTranspose2dOptions{options.layout,
                                             {1, options.stride},
                                             {0, options.padding},
                                             {0, options.output_padding},
                                             {1, options.dilation},
                                             options.groups});
}

}  // namespace tare
