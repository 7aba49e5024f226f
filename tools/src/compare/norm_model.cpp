#include "norm_model.hpp"

#include <fmt/format.h>

#include <cmath>
#include <tare/tare.hpp>

#include "judge.hpp"

namespace tare {
namespace {

constexpr ReduceOptions kept{.keepdim = true};

}  // namespace

NormModel::NormModel(const Op& op, const Named& inputs, const Settings& settings)
    : inputs_{inputs},
      settings_{settings},
      by_position_{settings.has("axis")},
      layout_{by_position_ ? Layout::nchw : settings.layout()},
      measures_{settings.has("eps") &&
                !(inputs.contains("running_mean") && !settings.flag("training"))},
      centres_{measures_ && op.name != "rms_norm"},
      eps_{settings.has("eps") ? settings.number("eps") : 0},
      channels_second_{change_layout(inputs("x"), layout_, Layout::nchw).shape()},
      set_axes_{op.name == "batch_norm" ? Axes{0, 2, 3} : Axes{2, 3}} {
  const Shape& shape = channels_second_;
  if (by_position_) {
    const int axis = (settings.axis() + shape.rank()) % shape.rank();
    view_ = {shape.elements(0, axis), 1, 1, shape.elements(axis)};
  } else {
    const Index channels = shape[shape.rank() > 1 ? 1 : 0];
    const Index groups = settings.has("groups") ? settings.integer("groups") : channels;
    view_ = {shape.rank() > 1 ? shape[0] : 1, groups, channels / groups, shape.elements(2)};
  }
  x_ = viewed(inputs("x"));
  if (inputs.contains("dy")) dy_ = viewed(inputs("dy"));
  gamma_ = parameter(inputs("gamma"), 1);
  beta_ = parameter(inputs("beta"), 0);
  mean_ = centres_ ? set_mean(x_) : parameter(measures_ ? Tensor{} : inputs("running_mean"), 0);
  deviation_ = x_ - mean_;
  if (centres_) deviation_ -= set_mean(deviation_);  // what rounding the mean lost
  variance_ = measures_ ? set_mean(square(deviation_)) : parameter(inputs("running_var"), 1);
}

Tensor NormModel::viewed(const Tensor& like_x) const {
  return change_layout(like_x, layout_, Layout::nchw).reshape(view_);
}

Tensor NormModel::restored(const Tensor& view) const {
  return change_layout(broadcast_to(view, view_).reshape(channels_second_), Layout::nchw, layout_);
}

Tensor NormModel::parameter(const Tensor& given, double absent) const {
  if (!given.defined()) return full({1, 1, 1, 1}, absent, DType::f64);
  return given.reshape(by_position_ || given.size() == 1 ? Shape{1, 1, 1, -1}
                                                         : Shape{-1, view_[1], view_[2], 1});
}

Tensor NormModel::set_mean(const Tensor& view) const { return mean(view, set_axes_, kept); }

Tensor NormModel::sum_like(const Tensor& view, const Tensor& parameter) const {
  Axes axes;
  for (int axis = 0; axis < 4; ++axis) {
    if (parameter.shape()[axis] == 1) axes.push_back(axis);
  }
  return sum(view, axes, kept);
}

Index NormModel::set_size() const {
  return view_.elements(2) * (set_axes_.rank() == 3 ? view_[0] : 1);
}

Index NormModel::parameter_terms() const {
  const bool sums_dy = dy_.defined() && (inputs_.contains("gamma") || inputs_.contains("beta"));
  return sums_dy ? x_.size() / std::max(gamma_.size(), beta_.size()) : 0;
}

std::pair<Tensor, Tensor> NormModel::activate(const Tensor& z) const {
  std::vector<std::string> words;
  for (const auto& [key, value] : settings_.values()) {
    if (key == "activation" || key == "limit" || key == "slope")
      words.push_back(fmt::format("{}={}", key, value));
  }
  const Op& op = find_op("scale_shift");
  Named inputs{{"x", z.reshape({1, 1, -1})}};
  if (dy_.defined()) inputs["dy"] = dy_.reshape({1, 1, -1});
  const Named outputs = evaluate_op(op, inputs, op.settings(words));
  return {outputs("y").reshape(view_), dy_.defined() ? outputs("dx").reshape(view_) : Tensor{}};
}

Named NormModel::outputs(const NormMistake& mistake) const {
  const auto m = static_cast<double>(set_size());
  const double correction = mistake.unbiased ? m / (m - 1) : 1;
  const Tensor variance = variance_ * correction;
  const Tensor rstd =
      mistake.eps_outside_root ? 1 / (sqrt(variance) + eps_) : rsqrt(variance + eps_);
  const Tensor xhat = deviation_ * rstd;
  const auto [y, d] = activate(gamma_ * xhat + beta_);
  Named outputs{{"y", restored(y)}, {"rstd", rstd}};
  if (!dy_.defined()) return outputs;

  const Tensor g = d * gamma_;
  Tensor dx = g;
  if (centres_ && !mistake.no_mean_term) dx -= set_mean(g);
  if (measures_ && !mistake.no_projection_term) {
    Tensor projection = set_mean(g * xhat);
    if (!mistake.usual_dx) projection *= correction;
    if (!mistake.usual_dx && mistake.eps_outside_root) projection /= rstd * sqrt(variance);
    dx -= xhat * projection;
  }
  const Tensor is_summed = arange(samples()).reshape({-1, 1, 1, 1}) <
                           static_cast<double>(samples() - mistake.samples_left_out);
  const Tensor summed = where(is_summed, d, 0);
  outputs.insert({{"dx", restored(rstd * dx)},
                  {"dgamma", sum_like(summed * xhat, gamma_)},
                  {"dbeta", sum_like(summed, beta_)}});
  return outputs;
}

Tensor NormModel::doubt(const Tensor& xhat, double share) const {
  const Tensor z = gamma_ * xhat + beta_;
  const Tensor reach = share * (abs(gamma_) * (1 + abs(xhat)) + abs(beta_));
  return abs(activate(z + reach).second - activate(z - reach).second);
}

Named NormModel::sizes(double share) const {
  const Tensor rstd = rsqrt(variance_ + eps_);
  const Tensor xhat = deviation_ * rstd;
  const Tensor z_size = abs(gamma_) * (1 + abs(xhat)) + abs(beta_);
  const Tensor mean_size = abs(mean_) + sqrt(variance_);
  const bool is_sigmoid = settings_.is("activation", "sigmoid");
  Named sizes{
      {"y", restored(z_size + (is_sigmoid ? 0.5 : 0))}, {"mean", mean_size}, {"rstd", rstd}};
  if (measures_ && inputs_.contains("running_mean")) {
    const bool is_onnx = settings_.is("convention", "onnx");
    const double momentum = settings_.has("momentum") ? settings_.number("momentum")
                            : is_onnx                 ? 0.9
                                                      : 0.1;
    const double weight = is_onnx ? 1 - momentum : momentum;
    sizes["new_running_mean"] =
        abs(inputs_("running_mean")) + weight * mean(mean_size, 0).reshape({-1});
    sizes["new_running_var"] =
        abs(inputs_("running_var")) + weight * mean(variance_, 0).reshape({-1});
  }
  if (!dy_.defined()) return sizes;

  // What rounding z can do to the activation's derivative, in units of the tolerance.
  const Tensor doubt = this->doubt(xhat, share) / share;
  const Tensor g_doubt = doubt * abs(gamma_);
  const Tensor dx_doubt =
      measures_ ? g_doubt + set_mean(g_doubt) + abs(xhat) * set_mean(g_doubt * abs(xhat)) : g_doubt;
  sizes.insert({{"dx", restored(rstd * (max(abs(dy_ * gamma_), set_axes_, kept) + dx_doubt))},
                {"dgamma", sqrt(sum_like(square(dy_) * (1 + square(xhat)), gamma_)) +
                               abs(sum_like(dy_, gamma_)) + sum_like(doubt * abs(xhat), gamma_)},
                {"dbeta", sqrt(sum_like(square(dy_), beta_)) + sum_like(doubt, beta_)}});
  return sizes;
}

// An honest kernel may round xhat, z and the statistics, but not a mean that is far from zero.
Rounding NormModel::rounding_of_y(const Tensor& size, DType dtype) const {
  const Tensor rstd = rsqrt(variance_ + eps_);
  const Tensor scaled = gamma_ * deviation_ * rstd;
  const Tensor stored = abs(scaled + beta_) + (settings_.is("activation", "sigmoid") ? 1 : 0);
  const Tensor mean_rounded = 1.25 * gamma_ * minimum(mean_over_spread(), 4);
  Rounding rounding{size,
                    restored(root_sum_square({stored, 1.5 * scaled, mean_rounded})) + size / 64};

  // m - 1 for m shows once there are enough sets, and different enough, for rstd's rounding to
  // average out.
  const double part = 0.5 / static_cast<double>(set_size());
  const double typical = typical_rounding(dtype);
  if (measures_ && settings_.is("activation", "none") && part > 2e-4 &&
      part * std::sqrt(static_cast<double>(rstd.size())) > 10 * typical &&
      sqrt(variance(log(rstd))).item() > 5 * typical)
    rounding.terms.push_back(restored(part * scaled));
  return rounding;
}

Rounding NormModel::rounding_of_dx(const Tensor& size, DType dtype) const {
  const double typical = typical_rounding(dtype);
  const auto m = static_cast<double>(set_size());
  const Tensor rstd = rsqrt(variance_ + eps_);
  const Tensor xhat = deviation_ * rstd;
  const Tensor g = activate(gamma_ * xhat + beta_).second * gamma_;
  const Tensor g_doubt = doubt(xhat, honest_share(dtype)) * abs(gamma_);
  const Tensor none = zeros(rstd.shape(), DType::f64);
  const Tensor g_mean = centres_ ? set_mean(g) : none;
  const Tensor projection = measures_ ? set_mean(g * xhat) : none;
  const Tensor mean_doubt =
      measures_ ? sqrt(set_mean(square(g_doubt) * (1 + square(xhat))) / m) : none;
  const Tensor ratio = minimum(mean_over_spread(), 4);
  const bool reads_y = settings_.is("activation", "tanh") || settings_.is("activation", "sigmoid");

  const Tensor stored =
      root_sum_square({1.5 * (g - g_mean - xhat * projection), reads_y ? 2 * dy_ * gamma_ : g,
                       g_mean * (1 + ratio * abs(xhat)), projection * (ratio + 3 * abs(xhat))});
  const Tensor at_corners = (g_doubt + mean_doubt * (1 + abs(xhat))) / (4 * typical);
  const Tensor g_rms = sqrt(set_mean(square(dy_ * gamma_)));
  Rounding rounding{size, restored(rstd * (stored + at_corners + g_rms / 4))};

  // Each mean counts where it stands clear of what rounding and corners can make of it.
  const auto clear = [&](const Tensor& own, const Tensor& other) {
    const Tensor rounded = g_rms / std::sqrt(m) + mean_over_spread() * abs(other);
    return where(abs(own) > 2 * mean_doubt + 8 * typical * rounded, rstd * own, 0);
  };
  if (centres_) rounding.terms.push_back(restored(clear(g_mean, projection)));
  if (measures_) rounding.terms.push_back(restored(xhat * clear(projection, g_mean)));
  return rounding;
}

Rounding NormModel::rounding(std::string_view output, const Tensor& size, DType dtype) const {
  if (output == "y") return rounding_of_y(size, dtype);
  if (output == "dx") return rounding_of_dx(size, dtype);
  // A short sum may be kept in 16 bits, as long as each element stays within the contract.
  const bool is_short_sum = output.starts_with('d') && x_.size() < 512 * size.size();
  return {size, size * (is_short_sum ? 3 : output.starts_with('d') ? 1 : 1.5)};
}

Tensor NormModel::mean_over_spread() const { return abs(mean_) * rsqrt(variance_ + eps_); }

Tensor NormModel::spread(std::string_view output, const Tensor& for_each_set) const {
  if (output == "y" || output == "dx") return restored(for_each_set).reshape({-1});
  return output == "mean" || output == "rstd" ? for_each_set.reshape({-1}) : max(for_each_set);
}

Tensor NormModel::error_of_dx(const Tensor& shift, const Tensor& scale) const {
  if (!settings_.is("activation", "none")) return {};
  const Tensor rstd = rsqrt(variance_ + eps_);
  const Tensor xhat = deviation_ * rstd;
  const Tensor g = dy_ * gamma_;
  const Tensor means = abs(set_mean(g)) + abs(set_mean(g * xhat)) +
                       sqrt(set_mean(square(g)) / static_cast<double>(set_size()));
  return restored(rstd * (scale * abs(g) + (shift + 2 * scale) * means * (1 + abs(xhat))));
}

Tensor NormModel::set_rms(const Tensor& like_x) const {
  return sqrt(set_mean(square(viewed(like_x))));
}

// A least-squares fit of gamma * (a * xhat + b) to the difference, in each set.
std::optional<NormModel::Statistics> NormModel::statistics_behind(
    const Tensor& y, const Tensor& share_for_each_set) const {
  if (!settings_.is("activation", "none")) return std::nullopt;
  const Tensor u = deviation_ * rsqrt(variance_ + eps_) * gamma_;
  const Tensor v = broadcast_to(gamma_, view_);
  const Tensor difference = viewed(y) - (u + beta_);
  const Tensor uu = set_mean(u * u), uv = set_mean(u * v), vv = set_mean(v * v);
  const Tensor ud = set_mean(u * difference), vd = set_mean(v * difference);
  const Tensor a = (ud * vv - vd * uv) / (uu * vv - uv * uv);
  const Tensor b = (vd - a * uv) / vv;
  const Tensor size = (abs(u) + abs(v) + abs(beta_)) * (1 + abs(a) + abs(b));
  return Statistics{a, b,
                    sum(abs(difference - a * u - b * v) > share_for_each_set * size).item() == 0};
}

double NormModel::error_of_plain_sums() const {
  double worst = 0;
  const auto measure = [&](const Tensor& terms, const Tensor& like, const Tensor& size) {
    const Tensor error = abs(plain_sums(terms, like.shape()) - sum_like(terms, like)) / size;
    worst = std::max(worst, max(where(error < INFINITY, error, 0)).item());
  };
  if (measures_) {
    const Tensor total = static_cast<double>(set_size()) * (variance_ + eps_);
    measure(x_, variance_, total * rsqrt(variance_ + eps_));
    measure(square(deviation_), variance_, total);
  }
  if (dy_.defined()) {
    const Tensor& like = gamma_.size() > beta_.size() ? gamma_ : beta_;
    measure(dy_, like, sqrt(sum_like(square(dy_), like)) + abs(sum_like(dy_, like)));
  }
  return worst;
}

}  // namespace tare
