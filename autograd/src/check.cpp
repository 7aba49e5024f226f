// A derivative of order k + 1 is checked as the first derivative of the backward pass of order k.
#include <algorithm>
#include <cmath>
#include <limits>
#include <ostream>
#include <tare/arithmetic.hpp>
#include <tare/check.hpp>
#include <tare/reductions.hpp>
#include <tare/tape.hpp>

#include "lib/fail.hpp"
#include "trial.hpp"

namespace tare {
namespace {

constexpr double tolerance = 1e-6;   // of the derivative's own size
constexpr double first_step = 1e-3;  // of the element's size
constexpr double step_factor = 8;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int most_steps = 8;
constexpr double rounding = 64 * std::numeric_limits<double>::epsilon();

using Function = std::function<Tensors(const Tensors&)>;

// The gradients of sum(outputs * weights), as a function of the inputs followed by the weights.
Function backward_of(Function function, std::size_t inputs) {
  return [function = std::move(function), inputs](const Tensors& arguments) {
    Tape tape;
    Tensors watched;
    for (std::size_t i = 0; i < inputs; ++i) watched.push_back(tape.watch(arguments[i]));
    const Tensors outputs = function(watched);
    Tensor total = scalar(0.0);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      total += sum(outputs[i] * arguments[inputs + i]);
    return tape.gradient(total, watched, {.allow_unused = true});
  };
}

std::vector<double> flatten(const Tensors& tensors) {
  std::vector<double> values;
  for (const Tensor& x : tensors) {
    const std::vector<double> part = x.to_vector<double>();
    values.insert(values.end(), part.begin(), part.end());
  }
  return values;
}

double largest_finite(const Tensor& x) {
  double largest = 0;
  for (const double value : x.value().span<double>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

double size_of_input(const Tensor& x) { return largest_finite(x) > 0 ? largest_finite(x) : 1; }

std::string position_in(const Shape& shape, Index element) {
  Shape position = shape;
  for (int axis = 0; axis < shape.rank(); ++axis)
    position[axis] = element / shape.elements(axis + 1) % shape[axis];
  return shape.rank() > 0 ? to_string(position) : "";
}

struct Estimate {
  double slope;
  double noise;  // what rounding in the function can put into it
  double jump;   // the slope on the right less that on the left
  bool moved;    // whether any output changed
};

struct Finding {
  Verdict verdict = Verdict::pass;
  double error = 0;
  double measured = 0;
  std::string_view reason{};

  bool is_worse_than(const Finding& other) const {
    const auto rank = [](Verdict v) {
      return v == Verdict::fail ? 2 : v == Verdict::inconclusive ? 1 : 0;
    };
    if (verdict != other.verdict) return rank(verdict) > rank(other.verdict);
    return error > other.error;
  }
};

// Checks the first derivative of one function at one point.
class Checker {
 public:
  Checker(const Function& function, const Tensors& inputs, const Tensors& outputs,
          const Tensors& weights)
      : function_{function},
        inputs_{inputs},
        centre_{flatten(outputs)},
        weights_{flatten(weights)} {
    for (std::size_t i = 0; i < centre_.size(); ++i)
      hidden_ = std::max(hidden_, rounding * std::abs(weights_[i] * centre_[i]));
  }

  GradientCheck compare(const Tensors& claimed, const std::vector<std::string>& names) const {
    // A gradient that is zero but for rounding is measured against the other inputs' gradients.
    double overall = 0;
    for (std::size_t i = 0; i < claimed.size(); ++i) {
      overall = std::max(overall, largest_finite(claimed[i]) * size_of_input(inputs_[i]));
    }
    Finding worst;
    std::string explanation;
    for (std::size_t i = 0; i < claimed.size(); ++i) {
      const double size = size_of_input(inputs_[i]);
      const double floor = std::max(1e-2 * largest_finite(claimed[i]), 1e-4 * overall / size);
      for (Index element = 0; element < claimed[i].size(); ++element) {
        const double claim = claimed[i].value().span<double>()[static_cast<std::size_t>(element)];
        const Finding finding = judge(i, element, claim, size, floor);
        if (!finding.is_worse_than(worst)) continue;
        worst = finding;
        if (finding.verdict == Verdict::pass) continue;
        explanation = fmt::format("for {}{} the tape gives {:.9g} and finite differences {:.9g}{}",
                                  names[i], position_in(claimed[i].shape(), element), claim,
                                  finding.measured, finding.reason);
      }
    }
    return {.verdict = worst.verdict, .error = worst.error, .explanation = explanation};
  }

 private:
  // The five-point stencil. Outputs are subtracted before they are summed, so that those which the
  // element does not reach add no noise.
  Estimate estimate(std::size_t input, Index element, double step) const {
    double noise = 0;
    const auto rise = [&](double offset) {
      Tensors moved = inputs_;
      Array x = moved[input].value();
      x.writable<double>()[static_cast<std::size_t>(element)] += offset;
      moved[input] = x;
      const std::vector<double> y = flatten(function_(moved));
      if (y.size() != centre_.size()) return std::numeric_limits<double>::quiet_NaN();
      double total = 0;
      for (std::size_t i = 0; i < y.size(); ++i) {
        if (y[i] == centre_[i]) continue;
        total += weights_[i] * (y[i] - centre_[i]);
        noise += rounding * std::abs(weights_[i] * y[i]) / 4;
      }
      return total;
    };
    const double near[] = {rise(-step), rise(step)};
    const double far[] = {rise(-2 * step), rise(2 * step)};
    const bool moved = noise > 0;
    if (!moved) noise = hidden_;
    return {(8 * (near[1] - near[0]) - (far[1] - far[0])) / (12 * step), noise / step,
            (2 * (near[0] + near[1]) - (far[0] + far[1]) / 2) / step, moved};
  }

  // The step starts from the element's own size. It grows while rounding drowns the estimate, and
  // then shrinks until the estimate meets the claim or settles elsewhere.
  Finding judge(std::size_t input, Index element, double claim, double size, double floor) const {
    const double own =
        std::abs(inputs_[input].value().span<double>()[static_cast<std::size_t>(element)]);
    const double usual_step = first_step * std::max(1.0, size);
    // A power of two, so that x + step is nearly always exact.
    double step = std::exp2(std::round(std::log2(first_step * (std::isnormal(own) ? own : size))));
    Estimate found = estimate(input, element, step);
    if (std::isnan(claim)) return {Verdict::fail, infinity, found.slope};

    const auto scale = [&] { return std::max(std::abs(found.slope), floor); };
    const auto is_flat = [&] { return claim == 0 && std::abs(found.slope) <= found.noise; };
    while (found.noise > (step < usual_step ? 1e-8 : 1e-5) * scale() && step < 1e6 * usual_step) {
      if (step >= usual_step && is_flat() && !found.moved) return {};
      const double larger = std::max(step * step_factor, std::min(step * 4096, usual_step));
      const Estimate further = estimate(input, element, larger);
      if (!std::isfinite(further.slope)) break;
      found = further;
      step = larger;
    }

    double previous = infinity;
    for (int attempt = 0; attempt < most_steps; ++attempt) {
      if (found.noise > 1e-3 * scale()) {
        if (is_flat()) return {};
        return {Verdict::inconclusive, infinity, found.slope, ", but rounding drowns them"};
      }
      const double allowed = tolerance * scale() + found.noise;
      const double difference = std::abs(claim - found.slope);
      const double error = difference > 0 ? difference / scale() : 0;
      if (std::isfinite(found.slope) && difference <= allowed) return {Verdict::pass, error};
      if (std::isfinite(found.slope) && std::abs(found.slope - previous) <= allowed / 2) {
        if (difference > std::abs(found.jump)) return {Verdict::fail, error, found.slope};
        return {Verdict::inconclusive, error, found.slope, ", but the function has a kink there"};
      }
      previous = found.slope;
      step /= step_factor;
      found = estimate(input, element, step);
    }
    return {Verdict::inconclusive, infinity, previous,
            ", but they do not settle as the step shrinks"};
  }

  const Function& function_;
  const Tensors& inputs_;
  std::vector<double> centre_;
  std::vector<double> weights_;
  double hidden_ = 0;  // the largest change that could leave every output as it was
};

// Why finite differences cannot be taken at this point, as a verdict; `pass` if they can.
GradientCheck screen(const Function& function, const Tensors& inputs, const Tensors& outputs) {
  const std::vector<double> values = flatten(outputs);
  const auto bad =
      std::find_if(values.begin(), values.end(), [](double v) { return std::isnan(v); });
  if (bad != values.end()) {
    return {.verdict = Verdict::fail,
            .explanation = fmt::format("element {} of the result is NaN", bad - values.begin())};
  }
  if (std::any_of(values.begin(), values.end(), [](double v) { return std::isinf(v); })) {
    return {.verdict = Verdict::inconclusive, .explanation = "the result is infinite"};
  }
  if (flatten(function(inputs)) != values) {
    return {.verdict = Verdict::inconclusive, .explanation = "the function is not deterministic"};
  }
  if (outputs[0].dtype() != DType::f64) {
    return {.verdict = Verdict::inconclusive,
            .explanation = fmt::format("the function gives {} for f64 inputs", outputs[0].dtype())};
  }
  return {};
}

}  // namespace

GradientCheck check_gradients(const std::function<Tensor(const Tensors&)>& function,
                              const Tensors& inputs, const CheckOptions& options) {
  if (options.order < 1 || options.order > 3)
    fail("check_gradients: order {} is not 1, 2 or 3", options.order);
  const NoRecord pause;

  std::vector<std::size_t> floating;
  std::vector<std::string> names;
  Tensors point;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].size() == 0 || !is_floating(inputs[i].dtype())) continue;
    floating.push_back(i);
    names.push_back(inputs.size() == 1 ? "x" : fmt::format("input {}", i));
    point.emplace_back(inputs[i].value().to(DType::f64));
  }
  if (point.empty())
    fail("check_gradients: none of the {} inputs has a floating element", inputs.size());

  Function checked = [&](const Tensors& varied) {
    const Trial trial;
    Tensors arguments = inputs;
    for (std::size_t i = 0; i < floating.size(); ++i) arguments[floating[i]] = varied[i];
    const Tensor y = function(arguments);
    require_floating("check_gradients", y.value(), "the function's result");
    return Tensors{y};
  };

  Generator generator{options.seed};
  GradientCheck check;
  for (int order = 1; order <= options.order && check.verdict == Verdict::pass; ++order) {
    const Tensors outputs = checked(point);
    check = screen(checked, point, outputs);
    if (check.verdict == Verdict::pass) {
      // Random weights: all ones would hide a norm's wrong dx, since its outputs sum to a constant.
      Tensors weights;
      for (const Tensor& y : outputs)
        weights.emplace_back(generator.normal(y.shape(), 0, 1, DType::f64));
      Tensors extended = point;
      extended.insert(extended.end(), weights.begin(), weights.end());
      Function backward = backward_of(checked, point.size());
      check = Checker{checked, point, outputs, weights}.compare(backward(extended), names);

      checked = std::move(backward);
      point = std::move(extended);
      names.resize(point.size(), fmt::format("the dy of order {}", order));
    }
    check.order = order;
  }
  return check;
}

GradientCheck check_gradients(const std::function<Tensor(const Tensor&)>& function, const Tensor& x,
                              const CheckOptions& options) {
  require_floating("check_gradients", x.value());
  return check_gradients([&](const Tensors& inputs) { return function(inputs[0]); }, Tensors{x},
                         options);
}

std::string_view name_of(Verdict verdict) {
  return verdict == Verdict::pass ? "pass" : verdict == Verdict::fail ? "fail" : "inconclusive";
}

std::ostream& operator<<(std::ostream& out, Verdict verdict) { return out << name_of(verdict); }

std::ostream& operator<<(std::ostream& out, const GradientCheck& check) {
  const std::string detail =
      check.verdict == Verdict::pass
          ? fmt::format("the largest relative difference is {:.1e}", check.error)
          : check.explanation;
  return out << fmt::format("{} at order {}: {}\n", name_of(check.verdict), check.order, detail);
}

}  // namespace tare
