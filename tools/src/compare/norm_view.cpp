#include "norm_view.hpp"

#include <fmt/format.h>

#include <tare/tare.hpp>

#include "judge.hpp"

namespace tare {

NormView::NormView(const Op& op, const Named& given, const Settings& attributes)
    : inputs{widened(given)},
      settings{attributes},
      by_position{settings.has("axis")},
      layout{by_position ? Layout::nchw : settings.layout()},
      measures{settings.has("eps") &&
               !(inputs.contains("running_mean") && !settings.flag("training"))},
      centres{measures && !op.name.ends_with("rms_norm")},
      adds{op.is_output("sum")},
      eps{settings.has("eps") ? settings.number("eps") : 0},
      offset{inputs.contains("gamma") ? settings.number("gamma_offset") : 0},
      channels_second{change_layout(inputs("x"), layout, Layout::nchw).shape()},
      set_axes{op.name == "batch_norm" ? Axes{0, 2, 3} : Axes{2, 3}} {
  const Shape& whole = channels_second;
  if (by_position) {
    const int axis = (settings.axis() + whole.rank()) % whole.rank();
    shape = {whole.elements(0, axis), 1, 1, whole.elements(axis)};
  } else {
    const Index channels = whole[whole.rank() > 1 ? 1 : 0];
    const Index groups = settings.has("groups") ? settings.integer("groups") : channels;
    shape = {whole.rank() > 1 ? whole[0] : 1, groups, channels / groups, whole.elements(2)};
  }
  count = scalar(static_cast<double>(set_size()));
  if (inputs.contains("lengths")) {
    valid = before(inputs("lengths"));
    count = sum(masked(ones({1, 1, shape[2], 1}, DType::f64)), set_axes, {.keepdim = true});
  }
  const auto viewed_or_zero = [&](const char* name) {
    return inputs.contains(name) ? viewed(inputs(name)) : scalar(0.0);
  };
  x = viewed(adds ? rounded_sum(given) : inputs("x"));
  if (inputs.contains("dy")) dy = viewed(inputs("dy"));
  residual = adds ? scalar(0.0) : viewed_or_zero("residual");
  dsum = viewed_or_zero("dsum");
  scale = offset + parameter(inputs("gamma"), 1);
  beta = parameter(inputs("beta"), 0);
  mean = centres ? set_mean(x) : parameter(measures ? Tensor{} : inputs("running_mean"), 0);
  deviation = x - mean;
  if (centres) deviation -= set_mean(deviation);  // what rounding the mean lost
  variance = measures ? set_mean(square(deviation)) : parameter(inputs("running_var"), 1);
}

Tensor NormView::viewed(const Tensor& like_x) const {
  return change_layout(like_x, layout, Layout::nchw).reshape(shape);
}

Tensor NormView::restored(const Tensor& view) const {
  return change_layout(broadcast_to(view, shape).reshape(channels_second), Layout::nchw, layout);
}

Tensor NormView::parameter(const Tensor& given, double absent) const {
  if (!given.defined()) return full({1, 1, 1, 1}, absent, DType::f64);
  if (by_position && given.rank() == channels_second.rank())
    return viewed(broadcast_to(given, channels_second));
  return given.reshape(by_position || given.size() == 1 ? Shape{1, 1, 1, -1}
                                                        : Shape{-1, shape[1], shape[2], 1});
}

bool NormView::broadcasts(const char* name) const {
  return by_position && inputs.contains(name) && inputs(name).rank() == channels_second.rank();
}

Tensor NormView::summed_as(const Tensor& view, const char* name) const {
  const Tensor given = inputs(name);
  const Tensor terms = broadcasts(name) ? restored(view) : broadcast_to(view, shape);
  const Shape totals = broadcasts(name) ? given.shape() : parameter(given, 0).shape();
  Axes axes;
  for (int axis = 0; axis < totals.rank(); ++axis) {
    if (totals[axis] == 1) axes.push_back(axis);
  }
  return axes.rank() == 0 ? terms : sum(terms, axes, {.keepdim = true});
}

bool NormView::is_per_sample(const char* name) const {
  const Tensor given = inputs(name);
  return given.defined() && shape[0] > 1 &&
         given.rank() == (by_position ? channels_second.rank() : 2) && given.shape()[0] > 1;
}

Tensor NormView::before(const Tensor& lengths) const {
  return arange(shape[3]) < lengths.reshape({-1, 1, 1, 1});
}

Tensor NormView::masked(const Tensor& view) const {
  return valid.defined() ? where(valid, view, 0) : view;
}

Tensor NormView::set_mean(const Tensor& view) const {
  return sum(masked(broadcast_to(view, shape)), set_axes, {.keepdim = true}) / maximum(count, 1);
}

Index NormView::set_size() const {
  return shape.elements(2) * (set_axes.rank() == 3 ? shape[0] : 1);
}

std::pair<Tensor, Tensor> NormView::activate(const Tensor& z) const {
  if (settings.is("activation", "none")) return {z, scalar(1.0)};
  std::vector<std::string> words;
  for (const auto& [key, value] : settings.values()) {
    if (key == "activation" || key == "limit" || key == "slope")
      words.push_back(fmt::format("{}={}", key, value));
  }
  const Op& op = find_op("scale_shift");
  const Named outputs =
      evaluate_op(op, {{"x", z.reshape({1, 1, -1})}, {"dy", ones({1, 1, z.size()}, DType::f64)}},
                  op.settings(words));
  return {outputs("y").reshape(z.shape()), outputs("dx").reshape(z.shape())};
}

std::optional<double> NormView::batch_weight() const {
  if (!measures || !inputs.contains("running_mean")) return std::nullopt;
  if (!settings.has("momentum")) return 0.1;
  const double momentum = settings.number("momentum");
  return settings.is("convention", "onnx") ? 1 - momentum : momentum;
}

}  // namespace tare
