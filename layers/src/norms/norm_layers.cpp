#include <algorithm>
#include <tare/norm_layers.hpp>

#include "autograd/identity.hpp"
#include "fused_norm.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "pooled_statistics.hpp"

namespace tare {
namespace {

// Needed even with no weight, where the op itself would take any number of channels.
void require_channels(std::string_view op, const Tensor& x, Layout layout, const Shape& channels) {
  const int axis = raw::channel_axis(layout, x.rank());
  if (axis >= 0 && axis < x.rank() && x.shape()[axis] != channels[0]) {
    fail("{}: the layer has {} channels, but x has {} (input {}, layout {})", op, channels[0],
         x.shape()[axis], x.shape(), layout);
  }
}

void require_last_axes(std::string_view op, const Tensor& x, const Shape& shape) {
  if (x.rank() < shape.rank() ||
      !std::equal(shape.begin(), shape.end(), x.shape().end() - shape.rank())) {
    fail("{}: the layer is for last axes {}, but x is {}", op, shape, describe(x.value()));
  }
}

template <class Options>
BatchNormOptions op_options(const Options& options) {
  return {.layout = options.layout,
          .eps = options.eps,
          .momentum = options.momentum,
          .convention = options.convention,
          .activation = options.activation};
}

template <class Options>
Options with(const NormEpilogue& epilogue, Options options) {
  options.activation = epilogue.activation;
  return options;
}

}  // namespace

AffineNorm::AffineNorm(const char* name, const Shape& shape, bool has_weight, bool has_bias)
    : shape_{shape} {
  if (shape.rank() == 0 || *std::min_element(shape.begin(), shape.end()) < 1) {
    fail("{}: the sizes {} must be one or more, and positive", name, shape);
  }
  if (has_weight) weight = Parameter{ones(shape)};
  if (has_bias) bias = Parameter{zeros(shape)};
}

void AffineNorm::visit(Visitor& visitor) {
  visitor("weight", weight);
  visitor("bias", bias);
}

TrackingNorm::TrackingNorm(const char* name, Index channels, const BatchNormOptions& options,
                           bool affine, bool tracks)
    : AffineNorm{name, {channels}, affine, affine}, options_{options} {
  if (!tracks) return;
  options_.running_mean = Parameter::buffer(zeros({channels}));
  options_.running_var = Parameter::buffer(ones({channels}));
  batches_ = Parameter::buffer(scalar(0));
}

void TrackingNorm::visit(Visitor& visitor) {
  AffineNorm::visit(visitor);
  visitor("running_mean", options_.running_mean);
  visitor("running_var", options_.running_var);
  visitor("num_batches_tracked", batches_);
}

BatchNorm::BatchNorm(Index channels, const BatchNormLayerOptions& options)
    : TrackingNorm{"BatchNorm", channels, op_options(options), options.affine,
                   options.track_running_stats} {}

void BatchNorm::freeze(bool frozen) {
  if (frozen && !running_mean().defined())
    fail("BatchNorm: it has no running statistics to freeze");
  if (running_mean().defined()) Identity::is_frozen(running_mean()) = frozen;
  for (Parameter* parameter : {&weight, &bias}) {
    if (parameter->defined()) parameter->set_trainable(!frozen);
  }
}

bool BatchNorm::is_frozen() const {
  return running_mean().defined() && Identity::is_frozen(running_mean());
}

Tensor BatchNorm::forward(const Tensor& x) const { return apply(x, {options_.activation}); }

Tensor BatchNorm::apply(const Tensor& x, const NormEpilogue& epilogue) const {
  require_channels("batch_norm", x, options_.layout, shape());
  if (folded_ != Folded::no) {
    if (folded_ == Folded::into_linear &&
        raw::channel_axis(options_.layout, x.rank()) != x.rank() - 1) {
      fail(
          "batch_norm: it was folded into a Linear, but its channels are not the last axis (input "
          "{}, layout {})",
          x.shape(), options_.layout);
    }
    const Tensor y = activate(x, epilogue.activation);
    return epilogue.pool ? epilogue.pool->op(y) : y;
  }

  // In eval mode a rank may use the model on its own.
  const SharedBatches batches{is_training() ? SharedBatches::reducer() : nullptr};
  BatchNormOptions options = with(epilogue, options_);
  if (pooled_ && x.size() == shape()[0]) {
    // One row has no variance of its own, so it is normalized by all that has been seen.
    if (raw::all_finite(x.value()))
      pooled_->add(1, x.value().to(DType::f64), Array::full(shape(), 0, DType::f64));
    options.training = false;
    options.running_mean = Parameter::buffer(tensor(pooled_->mean).to(running_mean().dtype()));
    options.running_var = Parameter::buffer(tensor(pooled_->variance).to(running_var().dtype()));
    return tracking_norm(kernels::NormKind::batch, x, weight, bias, options, NonFinite::spoils,
                         epilogue.pool)
        .y;
  }
  if (pooled_) {
    options.running_mean = options.running_var = {};
    const Normalized result = tracking_norm(kernels::NormKind::batch, x, weight, bias, options,
                                            NonFinite::is_skipped, epilogue.pool);
    if (x.size() > 0 && raw::all_finite(result.variance))
      pooled_->add(x.size() / shape()[0], result.mean, result.variance);
    return result.y;
  }
  options.training = !batches_.defined() || (is_training() && !is_frozen());
  Normalized result = tracking_norm(kernels::NormKind::batch, x, weight, bias, options,
                                    NonFinite::is_skipped, epilogue.pool);
  if (result.is_tracked) {
    Parameter{batches_}.update([](Array& count) { ++count.writable<Index>()[0]; });
  }
  return std::move(result.y);
}

InstanceNorm::InstanceNorm(Index channels, const InstanceNormLayerOptions& options)
    : TrackingNorm{"InstanceNorm", channels, op_options(options), options.affine,
                   options.track_running_stats} {}

Tensor InstanceNorm::forward(const Tensor& x) const { return apply(x, {options().activation}); }

Tensor InstanceNorm::apply(const Tensor& x, const NormEpilogue& epilogue) const {
  InstanceNormOptions call = with(epilogue, options());
  call.training = is_training();
  require_channels("instance_norm", x, call.layout, shape());
  return tracking_norm(kernels::NormKind::instance, x, weight, bias, call, NonFinite::is_skipped,
                       epilogue.pool)
      .y;
}

GroupNorm::GroupNorm(Index groups, Index channels, const GroupNormLayerOptions& options)
    : AffineNorm{"GroupNorm", {channels}, options.affine, options.affine},
      groups_{groups},
      options_{.layout = options.layout, .eps = options.eps, .activation = options.activation} {
  if (groups < 1 || channels % groups != 0)
    fail("GroupNorm: {} channels do not divide into {} groups", channels, groups);
}

Tensor GroupNorm::forward(const Tensor& x) const { return apply(x, {options_.activation}); }

Tensor GroupNorm::apply(const Tensor& x, const NormEpilogue& epilogue) const {
  require_channels("group_norm", x, options_.layout, shape());
  return pooled_group_norm(x, groups_, weight, bias, with(epilogue, options_), epilogue.pool);
}

LayerNorm::LayerNorm(const Shape& shape, const LayerNormLayerOptions& options)
    : AffineNorm{"LayerNorm", shape, options.affine, options.affine && options.bias},
      options_{.eps = options.eps, .axis = -shape.rank(), .activation = options.activation} {}

Tensor LayerNorm::forward(const Tensor& x) const { return apply(x, {options_.activation}); }

Tensor LayerNorm::apply(const Tensor& x, const NormEpilogue& epilogue) const {
  require_last_axes("layer_norm", x, shape());
  return layer_norm(x, weight, bias, with(epilogue, options_));
}

RMSNorm::RMSNorm(const Shape& shape, const RMSNormLayerOptions& options)
    : AffineNorm{"RMSNorm", shape, options.affine, options.affine && options.bias},
      options_{.eps = options.eps, .axis = -shape.rank(), .activation = options.activation} {}

Tensor RMSNorm::forward(const Tensor& x) const { return apply(x, {options_.activation}); }

Tensor RMSNorm::apply(const Tensor& x, const NormEpilogue& epilogue) const {
  require_last_axes("rms_norm", x, shape());
  return rms_norm(x, weight, bias, with(epilogue, options_));
}

ScaleShift::ScaleShift(Index channels, const ScaleShiftOptions& options)
    : AffineNorm{"ScaleShift", {channels}, true, true}, options_{options} {}

Tensor ScaleShift::forward(const Tensor& x) const { return apply(x, {options_.activation}); }

Tensor ScaleShift::apply(const Tensor& x, const NormEpilogue& epilogue) const {
  return pooled_scale_shift(x, weight, bias, with(epilogue, options_), epilogue.pool);
}

Tensor LocalResponseNorm::forward(const Tensor& x) const { return lrn(x, size_, options_); }

}  // namespace tare
