// Every mean and variance norm as one fused op: its forward kernel, its backward kernel, and its
// definition in ordinary ops.
#include "fused_norm.hpp"

#include <limits>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "autograd/rules.hpp"
#include "kernels/row_derivative.hpp"
#include "kernels/statistics.hpp"
#include "launch.hpp"
#include "layers/names.hpp"
#include "lib/raw.hpp"
#include "row_derivatives.hpp"

namespace tare {
namespace {

using kernels::NormKind;

bool goes_by_position(const kernels::Norm& norm) {
  return norm.kind == NormKind::layer || norm.kind == NormKind::rms;
}

template <class Buffers>
void launch_norm(const FusedNorm& call, const Buffers& buffers, const Array& winners) {
  if (!call.pool) return launch(call.op, call.norm, buffers);
  kernels::Pooling pooling = call.pool->pooling;
  pooling.winners = const_cast<void*>(winners.data());  // only the pass that made them writes
  with_resources(call.op, call.norm.shape,
                 kernels::pooled_scratch(call.norm, pooling, num_threads()),
                 [&](std::span<std::byte> scratch, const kernels::Threads& threads) {
                   return kernels::run_pooled(call.norm, buffers, pooling, scratch, threads);
                 });
}

Normalized forward_kernel(const FusedNorm& call, const Array& x, const Array& gamma,
                          const Array& beta) {
  Array y = Array::uninitialized(call.pool ? call.pool->shape : x.shape(), x.dtype());
  Normalized result;
  if (call.pool && call.pool->pooling.kind == kernels::Pooling::max)
    result.winners = Array::uninitialized(y.shape(), y.dtype());
  if (call.norm.kind != NormKind::scale_shift && call.norm.training &&
      (x.size() > 0 || call.sets.elements() == 0)) {
    for (Array* statistic : {&result.mean, &result.rstd, &result.variance})
      *statistic = Array::uninitialized(call.sets, DType::f64);
  }
  launch_norm(
      call,
      kernels::NormForward{input_of(x), input_of(gamma), input_of(beta),
                           input_of(call.running_mean), input_of(call.running_var), output_of(y),
                           span_of(result.mean), span_of(result.rstd), span_of(result.variance)},
      result.winners);
  result.y = std::move(y);
  return result;
}

// dx, dgamma and dbeta, where they are needed.
std::vector<Array> backward_kernel(const FusedNorm& call, const Array& mean, const Array& rstd,
                                   const Array& winners, const Backward& b) {
  const auto room_for = [&](int i) {
    return b.needs(i) ? Array::uninitialized(b.input_shape(i), b.input_dtype(i)) : Array{};
  };
  Array dx = room_for(0);
  Array dgamma = room_for(1);
  Array dbeta = room_for(2);
  const bool reads_beta = call.norm.activation.kind != Activation::Kind::none;
  launch_norm(
      call,
      kernels::NormBackward{input_of(b.input(0).value()), input_of(b.dy().value()),
                            input_of(b.input(1).value()),
                            reads_beta ? input_of(b.input(2).value()) : kernels::Input{},
                            input_of(call.running_mean), input_of(call.running_var), span_of(mean),
                            span_of(rstd), output_of(dx), output_of(dgamma), output_of(dbeta)},
      winners);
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
  return !kernels::all_within(span_of(variance), 0, limit) && raw::all_finite(x);
}

// Running statistics are constants, which get no gradient.
Tensor record_kernels(const FusedNorm& call, const Normalized& found, Tensors inputs,
                      Attributes attributes) {
  if (!call.norm.training) inputs.insert(inputs.end(), {call.running_mean, call.running_var});
  const auto rule = [call, mean = found.mean, rstd = found.rstd, winners = found.winners,
                     count = inputs.size()](const Backward& b) {
    const std::vector<Array> gradients = backward_kernel(call, mean, rstd, winners, b);
    Tensors result{gradients.begin(), gradients.end()};
    result.resize(count);
    return result;
  };
  return record(call.op, found.y.value(), inputs, rule,
                {.attributes = std::move(attributes),
                 .saves = Saves::inputs,
                 .definition = [call](const Tensors& in) {
                   const Tensor y = definition(call, in[0], in[1], in[2]);
                   return call.pool ? call.pool->op(y) : y;
                 }});
}

// Layer or RMS norm, with kernels for its higher derivatives in place of the definition.
Tensor record_row_kernels(const FusedNorm& call, const Normalized& found, const Tensors& inputs,
                          Attributes attributes) {
  const auto rule = [call, mean = found.mean, rstd = found.rstd](const Backward& b) {
    return record_row_gradients(call, mean, rstd, b, backward_kernel(call, mean, rstd, {}, b));
  };
  return record(call.op, found.y.value(), inputs, rule,
                {.attributes = std::move(attributes), .saves = Saves::inputs});
}

Normalized record_fused(const FusedNorm& call, const Tensor& x, const Tensor& gamma,
                        const Tensor& beta, Attributes attributes) {
  const DType dtype = x.dtype();
  const Activation& activation = call.norm.activation;
  const bool is_nested = goes_by_position(call.norm) && x.size() > 0 && has_nested_tapes();

  // The same in a dtype that is at least as wide, rounded once. The kernels of the higher
  // derivatives take one dtype and no activation, so for them that is an op of its own.
  const auto record_in = [&](DType wide) {
    FusedNorm inner = call;
    inner.norm.dtype = wide;
    if (is_nested) inner.norm.activation = {};
    const auto widened = [=](const Tensor& t) { return t.defined() ? t.to(wide) : t; };
    Normalized result =
        record_fused(inner, widened(x), widened(gamma), widened(beta), std::move(attributes));
    result.y = (is_nested ? activate(result.y, activation) : result.y).to(dtype);
    return result;
  };
  const auto is_narrow = [=](const Tensor& t) {
    return t.defined() && t.dtype() != work_dtype(dtype);
  };
  if (is_nested && (activation.kind != Activation::Kind::none || is_narrow(x) || is_narrow(gamma) ||
                    is_narrow(beta)))
    return record_in(work_dtype(dtype));

  Normalized result = forward_kernel(call, x.value(), gamma.value(), beta.value());
  if (left_the_range(x.value(), result.variance)) {
    if (dtype != DType::f64) return record_in(DType::f64);
    fail("{}: the variance of x overflows f64 (input {}, largest magnitude {}); scale x down",
         call.op, x.shape(), max(abs(stop_gradient(x))).item());
  }
  constexpr double reach = kernels::largest_narrow_rstd;
  if (is_nested && dtype != DType::f64 &&
      !kernels::all_within(span_of(std::as_const(result.rstd)), 1 / reach, reach))
    return record_in(DType::f64);

  append_attributes(attributes, activation);
  result.y = is_nested ? record_row_kernels(call, result, {x, gamma, beta}, std::move(attributes))
                       : record_kernels(call, result, {x, gamma, beta}, std::move(attributes));
  return result;
}

}  // namespace

Normalized record_norm(const FusedNorm& call, const Tensor& x, const Tensor& gamma,
                       const Tensor& beta, Attributes attributes) {
  if (call.pool &&
      (call.reducer || !kernels::can_pool(call.norm, call.pool->pooling, num_threads()))) {
    FusedNorm alone = call;
    alone.pool.reset();
    Normalized result = record_norm(alone, x, gamma, beta, std::move(attributes));
    result.y = call.pool->op(result.y);
    return result;
  }
  if (call.pool) {
    constexpr std::string_view names[] = {"max", "mean", "global_mean"};
    attributes.push_back(attribute("pool", names[call.pool->pooling.kind]));
    attributes.push_back(attribute("window", call.pool->pooling.window));
  }
  if (call.norm.kind != NormKind::scale_shift) attributes.push_back({"eps", call.norm.eps});
  if (!call.reducer) return record_fused(call, x, gamma, beta, std::move(attributes));
  append_attributes(attributes, call.norm.activation);
  return record_synchronized_norm(call, x, gamma, beta, std::move(attributes));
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
    case Activation::Kind::silu:
      return silu(z);
    case Activation::Kind::gelu:
      return gelu(z);
  }
  return z;
}

}  // namespace tare
