#include <tare/arithmetic.hpp>
#include <tare/reductions.hpp>
#include <tare/shaping.hpp>

#include "autograd/rules.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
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

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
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
  Axes axes;
  for (int axis = -dy.rank(); axis < 0; ++axis) {
    if (dy.shape()[axis] != (-axis > shape.rank() ? 1 : shape[axis])) axes.push_back(axis);
  }
  return (axes.rank() == 0 ? dy : sum(dy, axes)).reshape(shape);
}

Tensor argmax(const Tensor& x, int axis, const ReduceOptions& options) {
  return raw::argmax(x.value(), axis)
      .reshape(raw::reduced_shape("argmax", x.shape(), {axis}, options.keepdim));
}

Tensor log_softmax(const Tensor& x, int axis) {
  require_floating("log_softmax", x.value());
  resolve_axis("log_softmax", axis, x.shape());
  if (x.size() == 0) return x;
  const Tensor constant = x.value().to(work_dtype(x.dtype()));
  const Tensor shifted =
      constant - raw::reduce("log_softmax", Reduction::max, constant.value(), {axis});
  const Tensor y = shifted - log(sum(exp(shifted), {axis}, {.keepdim = true}));
  const auto rule = [axis](const Backward& b) {
    return Tensors{b.dy() - exp(b.output()) * sum(b.dy(), {axis}, {.keepdim = true})};
  };
  return record("log_softmax", y.value().to(x.dtype()), {x}, rule,
                {.attributes = {{"axis", Index{axis}}}, .saves = Saves::output});
}

}  // namespace tare
