// The public norms: what each accepts, and the running statistics.
#include <algorithm>
#include <cmath>
#include <tare/norms.hpp>

#include "autograd/casting.hpp"
#include "autograd/rules.hpp"
#include "fused_norm.hpp"
#include "kernels/statistics.hpp"
#include "launch.hpp"
#include "layers/names.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"

namespace tare {
namespace {

using kernels::NormKind;

// Builds a call step by step, and refuses what is wrong with it.
class Call {
 public:
  Call(std::string_view op, NormKind kind, const Tensor& x, double eps,
       const Activation& activation)
      : fused{op,
              {.kind = kind,
               .shape = x.shape(),
               .dtype = as_checked(x.value()).dtype(),
               .eps = eps,
               .activation = activation}} {
    require_floating(op, x.value());
    if (!(eps >= 0) || std::isinf(eps))
      fail("{}: eps must be finite and 0 or more, not {}", op, eps);
    if (activation.kind == Activation::Kind::relux && !(activation.limit >= 0))
      fail("{}: the limit of relux must be 0 or more, not {}", op, activation.limit);
    if (!std::isfinite(activation.slope))
      fail("{}: the slope must be finite, not {}", op, activation.slope);
  }

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> cause, Args&&... args) const {
    fail("{}: {} (input {}{})", fused.op, fmt::format(cause, std::forward<Args>(args)...),
         fused.norm.shape, has_layout_ ? fmt::format(", layout {}", fused.norm.layout) : "");
  }

  // Returns the number of channels.
  Index set_layout(Layout layout, int least_rank) {
    const Shape& shape = fused.norm.shape;
    fused.norm.layout = layout;
    has_layout_ = true;
    attributes.push_back(attribute("layout", name_of(layout)));
    if (shape.rank() < least_rank) refuse("x needs at least {} axes", least_rank);
    return shape[raw::channel_axis(layout, shape.rank())];
  }

  // The first shape is the usual one.
  void check_parameter(std::string_view name, const Array& given,
                       std::initializer_list<Shape> shapes) const {
    if (!given.defined()) return;
    if (std::find(shapes.begin(), shapes.end(), given.shape()) == shapes.end()) {
      refuse("{} has shape {}, but needs {}", name, given.shape(), *shapes.begin());
    }
    if (given.dtype() != fused.norm.dtype && given.dtype() != DType::f32) {
      refuse("{} is {}, but x is {}; it must be the same, or f32", name, given.dtype(),
             fused.norm.dtype);
    }
  }

  Normalized run(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                 std::initializer_list<Shape> shapes, NormStatistics* statistics) {
    check_parameter("gamma", gamma.value(), shapes);
    check_parameter("beta", beta.value(), shapes);
    fused.norm.per_sample = has_layout_ && (gamma.rank() == 2 || beta.rank() == 2);
    Normalized result = record_norm(fused, as_checked(x), gamma, beta, std::move(attributes));
    if (statistics != nullptr)
      *statistics = {fused.norm.kind == NormKind::rms ? Array{} : result.mean, result.rstd};
    return result;
  }

  FusedNorm fused;
  Attributes attributes;

 private:
  bool has_layout_ = false;
};

// A running statistic, once it has taken in a batch.
struct Blended {
  Blended(const Parameter& running, const Array& measured, double weight, double factor)
      : value{Array::uninitialized(running.shape(), running.dtype())},
        is_finite{kernels::blend(input_of(running.value()), span_of(measured), weight, factor,
                                 output_of(value))} {}

  Array value;
  bool is_finite;
};

// The batch's statistics, which are to be multiplied by the factors.
struct Measured {
  Array mean;
  Array variance;
  double mean_factor;
  double variance_factor;
};

// Instance norm's running statistics average the samples of every share. A share may have none.
std::optional<Measured> over_shares(const Reducer& reducer, Index channels, const Normalized& own,
                                    double unbiasing) {
  std::vector<double> sums(2 * channels + 1);
  kernels::add_rows(span_of(own.mean), 1, std::span{sums}.first(channels));
  kernels::add_rows(span_of(own.variance), unbiasing, std::span{sums}.subspan(channels, channels));
  sums.back() = own.count > 0 ? static_cast<double>(own.mean.shape()[0]) : 0;
  reducer("instance_norm", sums);
  if (sums.back() == 0) return std::nullopt;
  const auto part = [&](Index i) {
    return Array{std::span{sums}.subspan(i * channels, channels), {channels}};
  };
  return Measured{part(0), part(1), 1 / sums.back(), 1 / sums.back()};
}

Tensor over_last_axes(std::string_view op, NormKind kind, const Tensor& x, const Tensor& gamma,
                      const Tensor& beta, const LayerNormOptions& options) {
  Call call{op, kind, x, options.eps, options.activation};
  const int axis = call.fused.norm.axis = resolve_axis(op, options.axis, x.shape());
  call.fused.sets = std::span{x.shape().begin(), x.shape().begin() + axis};
  call.attributes.push_back({"axis", Index{options.axis}});
  return call
      .run(x, gamma, beta, {std::span{x.shape().begin() + axis, x.shape().end()}},
           options.statistics)
      .y;
}

}  // namespace

Normalized tracking_norm(NormKind kind, const Tensor& x, const Tensor& gamma, const Tensor& beta,
                         const BatchNormOptions& options, NonFinite non_finite,
                         const std::optional<FusedPool>& pool) {
  const bool is_batch = kind == NormKind::batch;
  Call call{is_batch ? "batch_norm" : "instance_norm", kind, x, options.eps, options.activation};
  const Index channels = call.set_layout(options.layout, !is_batch                        ? 3
                                                         : options.layout == Layout::nhwc ? 1
                                                                                          : 2);
  call.fused.pool = pool;
  call.fused.sets = is_batch ? Shape{channels} : Shape{x.shape()[0], channels};
  const Index count = x.size() == 0 ? 0 : x.size() / call.fused.sets.elements();

  const bool is_onnx = options.convention == Convention::onnx;
  const double momentum = options.momentum.value_or(is_onnx ? 0.9 : 0.1);
  if (options.convention == Convention::tensorflow) {
    fail(
        "{}: the convention is pytorch or onnx; for tensorflow use onnx with momentum 0.99 and eps "
        "1e-3",
        call.fused.op);
  }
  if (!(momentum >= 0 && momentum <= 1))
    fail("{}: momentum {} is not from 0 to 1", call.fused.op, momentum);

  const bool tracks = options.running_mean.defined();
  if (tracks != options.running_var.defined())
    call.refuse("running_mean and running_var come together, but one is missing");
  if (tracks) {
    call.check_parameter("running_mean", options.running_mean.value(), {{channels}});
    call.check_parameter("running_var", options.running_var.value(), {{channels}});
  } else if (is_batch && !options.training) {
    call.refuse("outside training it needs running_mean and running_var");
  }
  const auto require_several = [&](Index values) {
    if (options.training && values == 1 && (is_batch || tracks))
      call.refuse("training needs more than one value for each channel, to estimate a variance");
  };
  const auto reducer = options.training ? SharedBatches::reducer() : nullptr;
  if (is_batch) call.fused.reducer = reducer;
  if (!call.fused.reducer) require_several(count);
  if (tracks && !options.training) {
    call.fused.norm.training = false;
    call.fused.running_mean = options.running_mean.value();
    call.fused.running_var = options.running_var.value();
  }
  call.attributes.insert(
      call.attributes.end(),
      {{"training", options.training},
       {"momentum", momentum},
       attribute("convention", convention_names[static_cast<int>(options.convention)])});

  Normalized result = is_batch ? call.run(x, gamma, beta, {{channels}}, options.statistics)
                               : call.run(x, gamma, beta, {{channels}, call.fused.sets, {1}, {}},
                                          options.statistics);
  if (!call.fused.reducer) result.count = count;
  require_several(result.count);
  if (!tracks || !options.training) return result;
  const double weight = is_onnx ? 1 - momentum : momentum;
  const auto m = static_cast<double>(result.count);
  const double unbiasing = is_onnx ? 1 : m / (m - 1);
  std::optional<Measured> batch;
  if (reducer && !is_batch) {
    batch = over_shares(*reducer, channels, result, unbiasing);
  } else if (result.count > 0) {
    batch = {result.mean, result.variance, 1, unbiasing};
  }
  if (!batch) return result;
  const Blended mean{options.running_mean, batch->mean, weight, batch->mean_factor};
  const Blended var{options.running_var, batch->variance, weight, batch->variance_factor};
  result.is_tracked = non_finite == NonFinite::spoils || (mean.is_finite && var.is_finite);
  if (result.is_tracked) {
    Parameter{options.running_mean}.assign(mean.value);
    Parameter{options.running_var}.assign(var.value);
  }
  return result;
}

Tensor batch_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                  const BatchNormOptions& options) {
  return tracking_norm(NormKind::batch, x, gamma, beta, options, NonFinite::spoils).y;
}

Tensor instance_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                     const InstanceNormOptions& options) {
  return tracking_norm(NormKind::instance, x, gamma, beta, options, NonFinite::spoils).y;
}

Tensor group_norm(const Tensor& x, Index groups, const Tensor& gamma, const Tensor& beta,
                  const GroupNormOptions& options) {
  return pooled_group_norm(x, groups, gamma, beta, options, {});
}

Tensor pooled_group_norm(const Tensor& x, Index groups, const Tensor& gamma, const Tensor& beta,
                         const GroupNormOptions& options, const std::optional<FusedPool>& pool) {
  Call call{"group_norm", NormKind::group, x, options.eps, options.activation};
  const Index channels = call.set_layout(options.layout, 2);
  if (groups < 1 || channels % groups != 0)
    call.refuse("{} channels do not divide into {} groups", channels, groups);
  call.fused.norm.groups = groups;
  call.fused.pool = pool;
  call.fused.sets = {x.shape()[0], channels == 0 ? 0 : groups};
  call.attributes.push_back({"groups", groups});
  return call.run(x, gamma, beta, {{channels}, {x.shape()[0], channels}}, options.statistics).y;
}

Tensor layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                  const LayerNormOptions& options) {
  return over_last_axes("layer_norm", NormKind::layer, x, gamma, beta, options);
}

Tensor rms_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                const RMSNormOptions& options) {
  return over_last_axes("rms_norm", NormKind::rms, x, gamma, beta, options);
}

Tensor scale_shift(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                   const ScaleShiftOptions& options) {
  return pooled_scale_shift(x, gamma, beta, options, {});
}

Tensor pooled_scale_shift(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                          const ScaleShiftOptions& options, const std::optional<FusedPool>& pool) {
  Call call{"scale_shift", NormKind::scale_shift, x, 0, options.activation};
  const Index channels = call.set_layout(options.layout, options.layout == Layout::nhwc ? 1 : 2);
  call.fused.pool = pool;
  return call.run(x, gamma, beta, {{channels}}, nullptr).y;
}

}  // namespace tare
