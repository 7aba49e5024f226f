#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "autograd/rules.hpp"
#include "autograd/trace.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/reductions.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

using raw::Reduction;

// `dx` is given dy with the reduced axes kept, so that it broadcasts against x.
template <class Derivative>
Tensor record_reduction(std::string_view op, Reduction function, const Tensor& x, const Axes& axes,
                        const ReduceOptions& options, Saves saves, Derivative dx) {
  const Array kept = raw::reduce(op, function, x.value(), axes);
  const auto rule = [dx, shape = kept.shape()](const Backward& b) {
    return Tensors{dx(b, b.dy().reshape(shape))};
  };
  return record(op, kept.reshape(raw::reduced_shape(op, x.shape(), axes, options.keepdim)), {x},
                rule,
                {.attributes = {{"axes", axes}, {"keepdim", options.keepdim}}, .saves = saves});
}

// Integers are reduced in f64, which is exact while their magnitudes add up to less than 2^53.
Tensor exactly_as_f64(std::string_view op, const Tensor& x, Reduction bound) {
  Tensor wide = x.to(DType::f64);
  if (x.size() > 0 && raw::reduce(op, bound, abs(wide).value(), {}).item() >= 0x1p53)
    fail("{}: the integers of {} reach 2^53, the limit", op, describe(x.value()));
  return wide;
}

Tensor extreme(std::string_view op, Reduction function, const Tensor& x, const Axes& axes,
               const ReduceOptions& options) {
  if (x.defined() && !is_floating(x.dtype()))
    return extreme(op, function, exactly_as_f64(op, x, Reduction::max), axes, options)
        .to(x.dtype());
  const auto dx = [axes](const Backward& b, const Tensor& dy) {
    const Tensor won = is_extreme(b.input(0), b.output().reshape(dy.shape()));
    const auto shared = [&](const Tensor& wide) {
      return wide / sum(won, axes, {.keepdim = true}).to(wide.dtype());
    };
    return where(won, in_work_dtype(shared, dy), 0);
  };
  return record_reduction(op, function, x, axes, options, Saves::both, dx);
}

Tensor place_of(std::string_view op, Reduction extreme, const Tensor& x, const Axes& axes,
                const ReduceOptions& options) {
  require_defined(op, x.value());
  const Shape kept = raw::reduced_shape(op, x.shape(), axes, true);
  Axes order;  // the reduced axes last
  Index count = 1;
  for (const bool reduced : {false, true}) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if ((kept[axis] != x.shape()[axis]) != reduced) continue;
      order.push_back(axis);
      if (reduced) count *= x.shape()[axis];
    }
  }
  if (count == 0) fail("{}: there are no elements along axes {} of shape {}", op, axes, x.shape());
  const Array rows = raw::permute(x.value(), order).reshape({kept.elements(), count});
  return record_constant(op,
                         raw::place_of(extreme, rows)
                             .reshape(raw::reduced_shape(op, x.shape(), axes, options.keepdim)),
                         {x}, {{"axes", axes}, {"keepdim", options.keepdim}});
}

Array softmax_values(std::string_view op, const Tensor& x, int axis, bool logarithm) {
  Axes order;  // swaps the axis with the last, and back
  for (int i = 0; i < x.rank(); ++i) order.push_back(i);
  axis = resolve_axis(op, axis, x.shape());
  std::swap(order[axis], order[-1]);
  if (x.size() == 0) return x.value();
  return raw::permute(raw::softmax(raw::permute(x.value(), order), logarithm), order);
}

// The rule reads the output, so that is kept in the work dtype.
Tensor record_softmax(std::string_view op, const Tensor& x, int axis, bool logarithm,
                      const Rule& rule) {
  require_floating(op, x.value());
  const auto recorded = [&](const Tensor& wide) {
    return record(op, softmax_values(op, wide, axis, logarithm), {wide}, rule,
                  {.attributes = {{"axis", Index{axis}}}, .saves = Saves::output});
  };
  return in_work_dtype(recorded, x);
}

}  // namespace

Tensor is_extreme(const Tensor& x, const Tensor& y) {
  return raw::all_finite(y.value()) ? x == y : (x == y) | (x != x);
}

Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  if (x.defined() && !is_floating(x.dtype()))
    return sum(exactly_as_f64("sum", x, Reduction::sum), axes, options).to(DType::i64);
  const auto dx = [](const Backward& b, const Tensor& dy) {
    return broadcast_to(dy, b.input_shape(0));
  };
  return record_reduction("sum", Reduction::sum, x, axes, options, Saves::nothing, dx);
}

Tensor mean(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const auto dx = [](const Backward& b, const Tensor& dy) {
    const Shape& shape = b.input_shape(0);
    return broadcast_to(
        dy / (static_cast<double>(shape.elements()) / static_cast<double>(dy.size())), shape);
  };
  return record_reduction("mean", Reduction::mean, x, axes, options, Saves::nothing, dx);
}

Tensor sum_to(const Tensor& dy, const Shape& shape) {
  if (dy.shape() == shape) return dy;
  Axes axes;
  for (int axis = -dy.rank(); axis < 0; ++axis) {
    if (dy.shape()[axis] != (-axis > shape.rank() ? 1 : shape[axis])) axes.push_back(axis);
  }
  return (axes.rank() == 0 ? dy : sum(dy, axes)).reshape(shape);
}

Tensor max(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme("max", Reduction::max, x, axes, options);
}
Tensor min(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme("min", Reduction::min, x, axes, options);
}
Tensor argmax(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return place_of("argmax", Reduction::max, x, axes, options);
}
Tensor argmin(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return place_of("argmin", Reduction::min, x, axes, options);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  require_floating("logsumexp", x.value());
  const Shape shape = raw::reduced_shape("logsumexp", x.shape(), axes, options.keepdim);
  if (x.size() == 0) return log(sum(x, axes, options));
  const Tensor wide = x.to(work_dtype(x.dtype()));
  const Tensor largest = max(stop_gradient(wide), axes, {.keepdim = true});
  const Tensor is_infinite = abs(largest) == INFINITY;
  const Tensor shift = where(is_infinite, 0, largest);
  const auto of = [&](const Tensor& terms) {
    return log(sum(exp(terms - shift), axes, {.keepdim = true})) + shift;
  };
  if (raw::all_finite(largest.value())) return of(wide).reshape(shape).to(x.dtype());
  // Beside +infinity it is `max`, gradient included. An empty sum of exponentials has no gradient.
  const Tensor limit = where(largest > 0, max(wide, axes, {.keepdim = true}), -INFINITY);
  return where(is_infinite, limit, of(where(is_infinite, 0, wide))).reshape(shape).to(x.dtype());
}

Tensor variance(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  require_floating("variance", x.value());
  const Index sets = raw::reduced_shape("variance", x.shape(), axes, true).elements();
  const Index count = sets == 0 ? 0 : x.size() / sets;
  const double divisor =
      sets == 0
          ? 1
          : std::max(static_cast<double>(count) - static_cast<double>(options.correction), 0.0);
  const Tensor wide = x.to(DType::f64);
  const Tensor centred = wide - mean(wide, axes, {.keepdim = true});
  return (sum(square(centred), axes, {options.keepdim}) / divisor).to(x.dtype());
}

Tensor softmax(const Tensor& x, int axis) {
  const auto rule = [axis](const Backward& b) {
    return Tensors{b.output() * (b.dy() - sum(b.dy() * b.output(), {axis}, {.keepdim = true}))};
  };
  return record_softmax("softmax", x, axis, false, rule);
}

Tensor log_softmax(const Tensor& x, int axis) {
  const auto rule = [axis](const Backward& b) {
    return Tensors{b.dy() - exp(b.output()) * sum(b.dy(), {axis}, {.keepdim = true})};
  };
  return record_softmax("log_softmax", x, axis, true, rule);
}

}  // namespace tare
