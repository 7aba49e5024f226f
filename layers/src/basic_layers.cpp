#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/generator.hpp>
#include <tare/layers.hpp>
#include <tare/shaping.hpp>

#include "lib/fail.hpp"

namespace tare {
namespace {

// PyTorch's default, for weights and biases alike: uniform within 1 / sqrt(inputs of a unit).
Parameter initial(const Shape& shape, Index inputs) {
  const double bound = 1 / std::sqrt(static_cast<double>(inputs));
  return Parameter{default_generator().uniform(shape, -bound, bound)};
}

}  // namespace

Linear::Linear(Index in, Index out, const LinearOptions& options) {
  if (in < 1 || out < 1) fail("Linear: sizes {} and {} must be positive", in, out);
  weight = initial({out, in}, in);
  if (options.bias) bias = initial({out}, in);
}

Tensor Linear::forward(const Tensor& x) const { return linear(x, weight, bias); }

void Linear::visit(Visitor& visitor) {
  visitor("weight", weight);
  visitor("bias", bias);
}

Conv2d::Conv2d(Index in, Index out, Size2d kernel, const Conv2dLayerOptions& options)
    : options_{options.layout, options.stride, options.padding, options.dilation, options.groups} {
  if (std::min({in, out, kernel.height, kernel.width}) < 1) {
    fail("Conv2d: channels {} and {} and kernel size {} must be positive", in, out, kernel);
  }
  if (options.groups < 1 || in % options.groups != 0 || out % options.groups != 0) {
    fail("Conv2d: {} and {} channels do not divide into {} groups", in, out, options.groups);
  }
  const Shape shape{out, in / options.groups, kernel.height, kernel.width};
  require_valid("Conv2d", shape);
  weight = initial(shape, shape.elements(1));
  if (options.bias) bias = initial({out}, shape.elements(1));
}

Tensor Conv2d::forward(const Tensor& x) const { return conv2d(x, weight, bias, options_); }

void Conv2d::visit(Visitor& visitor) {
  visitor("weight", weight);
  visitor("bias", bias);
}

Tensor MaxPool2d::forward(const Tensor& x) const { return max_pool2d(x, size_, options_); }

Tensor ReLU::forward(const Tensor& x) const { return relu(x); }

Tensor Flatten::forward(const Tensor& x) const {
  if (x.rank() == 0) fail("flatten: the input has no batch axis ({})", describe(x.value()));
  return change_layout(x, layout_, Layout::nchw).reshape({x.shape()[0], x.shape().elements(1)});
}

}  // namespace tare
