// Local response normalization as a fused op.
#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/norms.hpp>
#include <tare/shaping.hpp>

#include "autograd/rules.hpp"
#include "launch.hpp"
#include "layers/names.hpp"
#include "lib/raw.hpp"

namespace tare {
namespace {

void check(const kernels::Lrn& lrn) {
  const bool within = lrn.region == Region::within;
  if (within ? lrn.shape.rank() != 4 : lrn.shape.rank() < 2) {
    fail("lrn: x needs {} axes (input {}, layout {})", within ? "4" : "at least 2", lrn.shape,
         lrn.layout);
  }
  if (lrn.size < 1) fail("lrn: size must be at least 1, not {}", lrn.size);
  if (lrn.size % 2 == 0 && (within || lrn.convention == Convention::tensorflow)) {
    fail("lrn: size must be odd with {}, not {}",
         within ? "region within" : "convention tensorflow", lrn.size);
  }
  if (!(lrn.alpha >= 0 && lrn.bias >= 0 && std::isfinite(lrn.alpha + lrn.beta + lrn.bias))) {
    fail("lrn: alpha {} and bias {} must be 0 or more, and with beta {}, finite", lrn.alpha,
         lrn.bias, lrn.beta);
  }
}

Array forward_kernel(const kernels::Lrn& lrn, const Array& x) {
  Array y = Array::uninitialized(x.shape(), x.dtype());
  with_resources("lrn", lrn.shape, kernels::forward_scratch(lrn, num_threads()),
                 [&](std::span<std::byte> scratch, const kernels::Threads& threads) {
                   return kernels::forward(lrn, {input_of(x), output_of(y)}, scratch, threads);
                 });
  return y;
}

Array backward_kernel(const kernels::Lrn& lrn, const Array& x, const Array& dy) {
  Array dx = Array::uninitialized(x.shape(), x.dtype());
  with_resources(
      "lrn", lrn.shape, kernels::backward_scratch(lrn, num_threads()),
      [&](std::span<std::byte> scratch, const kernels::Threads& threads) {
        return kernels::backward(lrn, {input_of(x), input_of(dy), output_of(dx)}, scratch, threads);
      });
  return dx;
}

// At each place i along `axis`, the sum over i - before .. i + after, cut at the edges.
Tensor window_sum(const Tensor& x, int axis, Index before, Index after) {
  const Index size = x.shape()[axis];
  const auto margin = [&](Index reach) {
    Shape shape = x.shape();
    shape[axis] = std::min(reach, size);
    return zeros(shape, x.dtype());
  };
  const Tensor padded = concat({margin(before), x, margin(after)}, axis);
  Tensor total = slice(padded, axis, 0, size);
  for (Index first = 1; first + size <= padded.shape()[axis]; ++first)
    total += slice(padded, axis, first, first + size);
  return total;
}

Tensor definition(const kernels::Lrn& lrn, const Tensor& input) {
  const Tensor x = input.to(DType::f64);
  const Index before = lrn.convention == Convention::pytorch ? lrn.size / 2 : (lrn.size - 1) / 2;
  const int height = raw::height_axis(lrn.layout);
  Tensor total = square(x);
  for (const Index axis : lrn.region == Region::within
                              ? Axes{height, height + 1}
                              : Axes{raw::channel_axis(lrn.layout, x.rank())}) {
    total = window_sum(total, static_cast<int>(axis), before, lrn.size - 1 - before);
    if (lrn.convention != Convention::tensorflow) total /= static_cast<double>(lrn.size);
  }
  return (x * pow(lrn.bias + lrn.alpha * total, -lrn.beta)).to(input.dtype());
}

}  // namespace

Tensor lrn(const Tensor& x, Index size, const LrnOptions& options) {
  require_floating("lrn", x.value());
  const kernels::Lrn call{x.shape(),    x.dtype(),          options.layout,
                          size,         options.alpha,      options.beta,
                          options.bias, options.convention, options.region};
  check(call);
  const auto rule = [call](const Backward& b) {
    return Tensors{backward_kernel(call, b.input(0).value(), b.dy().value())};
  };
  return record(
      "lrn", forward_kernel(call, x.value()), {x}, rule,
      {.attributes = {attribute("layout", name_of(call.layout)),
                      {"size", size},
                      {"alpha", call.alpha},
                      {"beta", call.beta},
                      {"bias", call.bias},
                      attribute("convention", convention_names[static_cast<int>(call.convention)]),
                      attribute("region", region_names[static_cast<int>(call.region)])},
       .saves = Saves::inputs,
       .definition = [call](const Tensors& inputs) { return definition(call, inputs[0]); }});
}

}  // namespace tare
