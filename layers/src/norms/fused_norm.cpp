// Every mean and variance norm as one fused op: its forward kernel, its backward kernel, and its
// definition in ordinary ops.
#include "fused_norm.hpp"

#include <algorithm>
#include <limits>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "launch.hpp"
#include "layers/names.hpp"
#include "lib/raw.hpp"

namespace tare {
namespace {

using kernels::NormKind;

bool goes_by_position(const kernels::Norm& norm) {
  return norm.kind == NormKind::layer || norm.kind == NormKind::rms;
}

std::span<double> span_of(Array& x) {
  return x.defined() ? x.writable<double>() : std::span<double>{};
}
std::span<const double> span_of(const Array& x) {
  return x.defined() ? x.span<double>() : std::span<const double>{};
}

Normalized forward_kernel(const FusedNorm& call, const Array& x, const Array& gamma,
                          const Array& beta) {
  Array y = Array::uninitialized(x.shape(), x.dtype());
  Normalized result;
  if (call.norm.kind != NormKind::scale_shift && call.norm.training &&
      (x.size() > 0 || call.sets.elements() == 0)) {
    for (Array* statistic : {&result.mean, &result.rstd, &result.variance})
      *statistic = Array::uninitialized(call.sets, DType::f64);
  }
  launch(
      call.op, call.norm,
      kernels::NormForward{input_of(x), input_of(gamma), input_of(beta),
                           input_of(call.running_mean), input_of(call.running_var), output_of(y),
                           span_of(result.mean), span_of(result.rstd), span_of(result.variance)});
  result.y = std::move(y);
  return result;
}

Tensors backward_kernel(const FusedNorm& call, const Array& mean, const Array& rstd,
                        const Backward& b) {
  const auto room_for = [&](int i) {
    return b.needs(i) ? Array::uninitialized(b.input_shape(i), b.input_dtype(i)) : Array{};
  };
  Array dx = room_for(0);
  Array dgamma = room_for(1);
  Array dbeta = room_for(2);
  launch(call.op, call.norm,
         kernels::NormBackward{
             input_of(b.input(0).value()), input_of(b.dy().value()), input_of(b.input(1).value()),
             input_of(b.input(2).value()), input_of(call.running_mean), input_of(call.running_var),
             span_of(mean), span_of(rstd), output_of(dx), output_of(dgamma), output_of(dbeta)});
  return {dx, dgamma, dbeta};
}

Tensor standardize(const Tensor& x, const Axes& axes, const kernels::Norm& norm) {
  const Tensor centred = norm.kind == NormKind::rms ? x : x - mean(x, axes, {.keepdim = true});
  return centred / sqrt(mean(square(centred), axes, {.keepdim = true}) + norm.eps);
}

// It works in f64, so that higher derivatives keep their accuracy on a large mean too.
Tensor definition(const FusedNorm& call, const Tensor& input, const Tensor& gamma,
                  const Tensor& beta) {
  const kernels::Norm& norm = call.norm;
  if (input.size() == 0) return input;

  // x is viewed as [samples, channels, positions]; layer and RMS norm have one sample.
  const Layout layout = goes_by_position(norm) ? Layout::nchw : norm.layout;
  const Tensor wide = change_layout(input.to(DType::f64), layout, Layout::nchw);
  const Index samples = goes_by_position(norm) || wide.rank() == 1 ? 1 : wide.shape()[0];
  const Index channels =
      goes_by_position(norm) ? call.sets.elements() : wide.shape()[wide.rank() == 1 ? 0 : 1];
  const Tensor x = wide.reshape({samples, channels, -1});
  const auto spread = [&](const Tensor& values) {
    const Index across = values.size() == 1 ? 1 : channels;
    return values.to(DType::f64).reshape(goes_by_position(norm) ? Shape{-1} : Shape{-1, across, 1});
  };

  Tensor z = x;
  if (norm.kind == NormKind::group) {
    z = standardize(x.reshape({samples, norm.groups, -1}), {2}, norm).reshape(x.shape());
  } else if (!norm.training) {
    z = (x - spread(call.running_mean)) / sqrt(spread(call.running_var) + norm.eps);
  } else if (norm.kind != NormKind::scale_shift) {
    z = standardize(x, norm.kind == NormKind::batch ? Axes{0, 2} : Axes{2}, norm);
  }
  if (gamma.defined()) z *= spread(gamma);
  if (beta.defined()) z += spread(beta);
  return change_layout(activate(z, norm.activation).reshape(wide.shape()), Layout::nchw, layout)
      .to(input.dtype());
}

// Whether x is finite, but so large that x - mean may have overflowed f32, or its square f64.
bool left_the_range(const Array& x, const Array& variance) {
  const double limit = x.dtype() == DType::f64 ? std::numeric_limits<double>::max() : 1e62;
  return !std::ranges::all_of(span_of(variance), [=](double v) { return v <= limit; }) &&
         raw::all_finite(x);
}

Normalized record_fused(const FusedNorm& call, const Tensor& x, const Tensor& gamma,
                        const Tensor& beta, Attributes attributes) {
  Normalized result = forward_kernel(call, x.value(), gamma.value(), beta.value());
  if (left_the_range(x.value(), result.variance)) {
    if (x.dtype() == DType::f64) {
      fail("{}: the variance of x overflows f64 (input {}, largest magnitude {}); scale x down",
           call.op, x.shape(), max(abs(stop_gradient(x))).item());
    }
    FusedNorm wide = call;
    wide.norm.dtype = DType::f64;
    const auto widened = [](const Tensor& t) { return t.defined() ? t.to(DType::f64) : t; };
    result = record_fused(wide, widened(x), widened(gamma), widened(beta), std::move(attributes));
    result.y = result.y.to(x.dtype());
    return result;
  }
  result.y = record(
      call.op, result.y.value(), {x, gamma, beta},
      [call, mean = result.mean, rstd = result.rstd](const Backward& b) {
        return backward_kernel(call, mean, rstd, b);
      },
      {.attributes = std::move(attributes),
       .saves = Saves::inputs,
       .definition = [call](const Tensors& in) { return definition(call, in[0], in[1], in[2]); }});
  return result;
}

}  // namespace

Normalized record_norm(const FusedNorm& call, const Tensor& x, const Tensor& gamma,
                       const Tensor& beta, Attributes attributes) {
  if (call.norm.kind != NormKind::scale_shift) attributes.push_back({"eps", call.norm.eps});
  append_attributes(attributes, call.norm.activation);
  if (call.reducer) return record_synchronized_norm(call, x, gamma, beta, std::move(attributes));
  return record_fused(call, x, gamma, beta, std::move(attributes));
}

Tensor activate(const Tensor& z, const Activation& activation) {
  // Unlike `clamp`'s, its derivative on a bound is 0.
  const auto clamped = [&](double low, double high) {
    return where((z > low) & (z < high), z, clamp(stop_gradient(z), low, high));
  };
  switch (activation.kind) {
    case Activation::Kind::none:
      break;
    case Activation::Kind::relu:
      return relu(z);
    case Activation::Kind::relu6:
      return clamped(0, 6);
    case Activation::Kind::relu_n1_to_1:
      return clamped(-1, 1);
    case Activation::Kind::relux:
      return clamped(0, activation.limit);
    case Activation::Kind::leaky_relu:
      return leaky_relu(z, activation.slope);
    case Activation::Kind::tanh:
      return tanh(z);
    case Activation::Kind::sigmoid:
      return sigmoid(z);
  }
  return z;
}

}  // namespace tare
