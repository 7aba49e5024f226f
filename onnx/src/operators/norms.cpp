// The eight normalization operators.
#include <tare/arithmetic.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "lib/fail.hpp"
#include "onnx/operators.hpp"

namespace tare::onnx {
namespace {

double epsilon_of(const Call& call) { return call.number("epsilon", 1e-5); }

// Statistics that the graph computes get gradients, which `batch_norm` would not give them.
Tensor by_given_statistics(const Call& call) {
  const Tensor x = in_work_dtype(call[0]);
  const auto spread = [&](const Tensor& values) {
    if (values.shape() != Shape{x.shape()[1]})
      fail("{} does not match the channels of input {}", describe(values.value()), x.shape());
    Shape shape{values.size()};
    for (int axis = 2; axis < x.rank(); ++axis) shape.push_back(1);
    return values.to(x.dtype()).reshape(shape);
  };
  const Tensor z = (x - spread(call[3])) / sqrt(spread(call[4]) + epsilon_of(call));
  return scale_shift(z.to(call[0].dtype()), call[1], call[2]);
}

Tensors batch_normalization(const Call& call) {
  if (call[0].rank() == 1) {  // one channel
    Call column = call;
    column.inputs[0] = unsqueeze(call[0], 1);
    Tensors results = batch_normalization(column);
    results[0] = squeeze(results[0], 1);
    return results;
  }
  if (call[0].rank() == 0) fail("the input has no batch axis");
  if (call.layer != nullptr)
    return {(*call.layer)(call[0]), call.layer->running_mean(), call.layer->running_var()};

  const bool training = call.training.value_or(call.flag("training_mode"));
  const bool has_buffers = call.running_mean.defined();
  if (!training && !has_buffers) return {by_given_statistics(call), call[3], call[4]};
  const Parameter means = has_buffers ? call.running_mean : Parameter::buffer(call[3]);
  const Parameter variances = has_buffers ? call.running_var : Parameter::buffer(call[4]);
  const Tensor y = batch_norm(call[0], call[1], call[2],
                              {.eps = epsilon_of(call),
                               .training = training,
                               .momentum = momentum_of(call),
                               .convention = convention_of(call),
                               .running_mean = means,
                               .running_var = variances});
  return {y, means, variances};
}

Tensor group_normalization(const Call& call) {
  const Tensor& x = call[0];
  const Index groups = call.integer("num_groups");
  const auto for_each_channel = [&](const Tensor& values) {
    if (call.opset >= 21) return values;
    if (x.rank() < 2 || groups < 1 || values.shape() != Shape{groups}) {
      fail("in opset {} it takes a value for each of {} groups, not {} (input {})", call.opset,
           groups, values.shape(), x.shape());
    }
    return broadcast_to(unsqueeze(values, 1), {groups, x.shape()[1] / groups}).reshape({-1});
  };
  return group_norm(x, groups, for_each_channel(call[1]), for_each_channel(call[2]),
                    {.eps = epsilon_of(call)});
}

// The scale and bias may have any shape that broadcasts; the fused op takes the usual one.
Tensor over_last_axes(const Call& call, decltype(&layer_norm) norm) {
  const Tensor& x = call[0];
  const LayerNormOptions options{.eps = epsilon_of(call), .axis = call.axis(-1)};
  const Shape usual = std::span{x.shape().begin() + options.axis, x.shape().end()};
  if (call[1].shape() == usual && (!call[2].defined() || call[2].shape() == usual))
    return norm(x, call[1], call[2], options);
  const auto fitted = [&](const Tensor& values) {
    if (checked_broadcast(x.shape(), values.shape()) != x.shape())
      fail("{} does not broadcast to input {}", describe(values.value()), x.shape());
    return values.to(x.dtype());
  };
  Tensor y = norm(x, {}, {}, options) * fitted(call[1]);
  return call[2].defined() ? y + fitted(call[2]) : y;
}

Tensors layer_normalization(const Call& call) {
  const Tensor y = over_last_axes(call, layer_norm);
  if (!call.wants(1) && !call.wants(2)) return {y};
  Axes axes;
  for (int axis = call.axis(-1); axis < y.rank(); ++axis) axes.push_back(axis);
  const Tensor wide = call[0].to(DType::f64);
  const Tensor rstd =
      rsqrt(variance(wide, axes, {.correction = 0, .keepdim = true}) + epsilon_of(call));
  const DType stash =
      call.precision.of(call.integer("stash_type", 1) == 1 ? DType::f32 : DType::f64);
  return {y, mean(wide, axes, {.keepdim = true}).to(stash), rstd.to(stash)};
}

Tensor local_response(const Call& call) {
  return lrn(call[0], call.integer("size"),
             {.alpha = call.number("alpha", 1e-4),
              .beta = call.number("beta", 0.75),
              .bias = call.number("bias", 1)});
}

// The eps only keeps a vector of zeros at zero.
Tensor lp_normalization(const Call& call) {
  return lp_normalize(call[0], {.p = static_cast<double>(call.integer("p", 2)),
                                .axis = call.axis(-1),
                                .eps = std::numeric_limits<float>::denorm_min()});
}

Tensor mean_variance_normalization(const Call& call) {
  const Integers axes = call.integers("axes", 1).value_or(Integers{0, 2, 3});
  return mean_variance_normalize(
      call[0], {.axes = axes_among(axes, call[0].rank()), .eps = call.number("epsilon", 1e-9)});
}

}  // namespace

Convention convention_of(const Call& call) {
  return call.node.training.is_unbiased ? Convention::pytorch : Convention::onnx;
}

double momentum_of(const Call& call) {
  const double kept = call.number("momentum", 0.9);
  return call.node.training.is_unbiased ? 1 - kept : kept;
}

Operators norm_operators() {
  using namespace takes;
  using C = const Call&;
  const AttributeSpec epsilon = number("epsilon");
  const AttributeSpec stash_type = integer("stash_type", {1, 11});  // statistics are always f64
  return {
      {"BatchNormalization",
       {.least = 5, .outputs = 3},
       batch_normalization,
       {epsilon, number("momentum"), flag("training_mode").from(14)}},
      {"GroupNormalization",
       {3},
       group_normalization,
       {epsilon, integer("num_groups").required(), stash_type}},
      {"InstanceNormalization",
       {3},
       [](C call) { return instance_norm(call[0], call[1], call[2], {.eps = epsilon_of(call)}); },
       {epsilon}},
      {"LayerNormalization",
       {2, 3, 3},
       layer_normalization,
       {integer("axis"), epsilon, stash_type}},
      {"LpNormalization", {1}, lp_normalization, {integer("axis"), integer("p", {1, 2})}},
      {"LRN",
       {1},
       local_response,
       {number("alpha"), number("beta"), number("bias"), integer("size").required()}},
      {"MeanVarianceNormalization",
       {1},
       mean_variance_normalization,
       {integers("axes"), epsilon.from(29)}},
      {"RMSNormalization",
       {2},
       [](C call) { return over_last_axes(call, rms_norm); },
       {integer("axis"), epsilon, stash_type}},
  };
}

}  // namespace tare::onnx
