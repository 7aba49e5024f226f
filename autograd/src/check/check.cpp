// A whole check: the precision, each order in turn, and the report. A derivative of order k + 1 is
// checked as the first derivative of the backward pass of order k.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "../trial.hpp"
#include "autograd/checking.hpp"
#include "autograd/trace.hpp"
#include "diagnosis.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

using namespace checking;

// What is varied, and the function of it. The function must run inside a Trial.
struct Subject {
  Function function;
  Tensors inputs{};
  std::vector<std::string> names{};
  bool widens;

  Tensors operator()(const Tensors& arguments) const {
    const Trial trial{widens};
    return function(arguments);
  }

  // The gradients of sum(outputs * dy), as a function of the inputs followed by dy.
  Subject backward(const Tensors& dy, int order) const {
    Subject next = *this;
    next.inputs.insert(next.inputs.end(), dy.begin(), dy.end());
    next.names.resize(next.inputs.size(), fmt::format("the dy of order {}", order));
    next.function = [function = function, count = std::ssize(inputs)](const Tensors& arguments) {
      Tape tape;
      Tensors watched;
      for (Index i = 0; i < count; ++i) watched.push_back(tape.watch(arguments[i]));
      return weighted_gradient(tape, function(watched),
                               {arguments.begin() + count, arguments.end()}, watched);
    };
    return next;
  }

  Tensors pull_back(const Tensors& dy) const {
    const Subject next = backward(dy, 0);
    return next(next.inputs);
  }
};

// Fresh parameters are ones and zeros, at which a rule that forgets one is right. Each element
// moves by about a quarter of itself, which keeps its sign, and a zero to a small positive value.
Array moved(const Array& parameter, Generator& generator) {
  Values values = parameter.to_vector<double>();
  const Values draws = random_weights(values.size(), generator);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = values[i] == 0 ? std::abs(draws[i]) / 8 : values[i] * (1 + draws[i] / 4);
  return Array{values, parameter.shape()};
}

// With everything read as `dtype`; without one, as it was given. With `mover`, the parameters are
// moved, whether they are trainable or not.
Subject subject_of(const CheckRequest& request, std::optional<DType> dtype,
                   std::optional<Generator> mover) {
  Subject subject{.function = {}, .widens = dtype == DType::f64};
  const auto add = [&](std::string name, const Array& value) {
    subject.names.push_back(std::move(name));
    subject.inputs.emplace_back(value.to(dtype.value_or(value.dtype())));
  };
  std::vector<std::size_t> varied;
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    const Tensor& x = request.inputs[i];
    if (x.size() == 0 || !is_floating(x.dtype())) continue;
    varied.push_back(i);
    add(request.inputs.size() == 1 ? "x" : fmt::format("input {}", i), x.value());
  }
  std::vector<Parameter> parameters;
  std::vector<std::pair<Parameter, Tensor>> constants;
  std::unordered_set<Id> seen;
  for (const auto& [name, parameter] : request.parameters) {
    Array value = parameter.value();
    if (value.size() == 0 || !is_floating(value.dtype()) ||
        !seen.insert(Identity::of(parameter)).second)
      continue;
    if (mover) value = moved(value, *mover).to(dtype.value_or(value.dtype()));
    if (parameter.trainable()) {
      parameters.push_back(parameter);
      add(name, value);
    } else if (mover) {
      constants.emplace_back(parameter, value);
    }
  }
  if (subject.inputs.empty()) {
    fail("check_gradients: none of the {} inputs and {} parameters has a floating element to train",
         request.inputs.size(), request.parameters.size());
  }

  subject.function = [&request, varied, parameters, constants](const Tensors& values) {
    Tensors arguments = request.inputs;
    auto next = values.begin();
    for (const std::size_t i : varied) arguments[i] = *next++;
    for (const Parameter& parameter : parameters) Trial::current()->substitute(parameter, *next++);
    for (const auto& [parameter, value] : constants) Trial::current()->substitute(parameter, value);
    const Tensor y = request.function(arguments);
    require_floating("check_gradients", y.value(), "the function's result");
    return Tensors{y};
  };
  return subject;
}

// The first of f64, the given dtypes and f32 in which both passes run.
Subject runnable_subject(const CheckRequest& request, const std::optional<Generator>& mover) {
  if (request.is_plain_kernel) return subject_of(request, std::nullopt, mover);
  std::exception_ptr as_given;
  for (const std::optional<DType> dtype :
       {std::optional{DType::f64}, std::optional<DType>{}, std::optional{DType::f32}}) {
    Subject subject = subject_of(request, dtype, mover);
    try {
      const Tensor y = subject(subject.inputs)[0];
      subject.pull_back({ones(y.shape(), y.dtype())});
      return subject;
    } catch (const Error&) {
      if (!dtype) as_given = std::current_exception();
    }
  }
  std::rethrow_exception(as_given);
}

// Among the result, and all that is computed from the inputs on the way.
DType coarsest_inside(const Subject& subject) {
  const Trial trial{subject.widens};
  Tape tape{{.trace = true}};
  Tensors watched;
  for (const Tensor& x : subject.inputs) watched.push_back(tape.watch(x));
  DType dtype = subject.function(watched)[0].dtype();
  for (const TracedValue& value : Trace::in(tape).values) {
    if (value.is_followed && value.step != no_slot) dtype = std::max(dtype, value.dtype);
  }
  return dtype;
}

bool is_deterministic(const Subject& subject, const Values& y, int tries) {
  for (int i = 0; i < tries; ++i) {
    if (flatten(subject(subject.inputs)) != y) return false;
  }
  return true;
}

GradientCheck not_deterministic() {
  return {.verdict = Verdict::inconclusive, .explanation = "the function is not deterministic"};
}

GradientCheck too_coarse(DType dtype) {
  return {.verdict = Verdict::inconclusive,
          .explanation = fmt::format("the function works in {}, which is too coarse for finite "
                                     "differences; tare compare judges such kernels",
                                     dtype)};
}

// Why finite differences cannot be taken at this point, as a verdict; `pass` if they can.
GradientCheck screen(const Subject& subject, const Tensors& outputs, DType dtype,
                     bool is_plain_kernel) {
  const Values y = flatten(outputs);
  const auto bad = std::find_if(y.begin(), y.end(), [](double v) { return std::isnan(v); });
  if (bad != y.end()) {
    return {.verdict = Verdict::fail,
            .explanation =
                fmt::format("element {} of the result is NaN{}", bad - y.begin(),
                            is_plain_kernel ? ", or the forward function did not write it" : "")};
  }
  if (std::any_of(y.begin(), y.end(), [](double v) { return std::isinf(v); }))
    return {.verdict = Verdict::inconclusive, .explanation = "the result is infinite"};
  if (size_of(dtype) == 2) return too_coarse(dtype);
  return is_deterministic(subject, y, 2) ? GradientCheck{} : not_deterministic();
}

GradientCheck report(const Subject& subject, const Point& point, const Outcome& outcome,
                     bool is_plain_kernel) {
  const Finding& finding = outcome.finding;
  GradientCheck check{.verdict = finding.verdict, .error = finding.error};
  if (check.verdict == Verdict::pass) return check;
  const Shape& shape = point.inputs[outcome.input].shape();
  check.input = subject.names[outcome.input];
  if (!outcome.direction) check.element = indices_of(shape, outcome.element);
  check.claimed = finding.claimed;
  check.measured = finding.measured;
  if (point.y.size() == 1) {  // one weight is no more than a factor
    check.claimed /= outcome.weights[0];
    check.measured /= outcome.weights[0];
  }
  const std::string of =
      point.y.size() == 1 || check.verdict != Verdict::fail ? ""
      : outcome.output && point.outputs.size() == 1
          ? " as the derivative of y" + position_in(point.outputs[0].shape(), *outcome.output)
      : outcome.output ? ""
                       : " under a random dy";
  const int digits = point.precision.dtype == DType::f64 ? 7 : 5;
  const std::string place =
      outcome.direction
          ? "along a direction through all of " + check.input
          : fmt::format(
                "for {}{}{}", check.input,
                check.input.find(' ') != std::string::npos && shape.rank() > 0 ? " at " : "",
                position_in(shape, outcome.element));
  check.explanation = fmt::format("{} the {} gives {:.{}g} and finite differences {:.{}g}{}", place,
                                  is_plain_kernel ? "backward function" : "tape",
                                  check.claimed + 0.0, digits, check.measured + 0.0, digits, of);
  if (check.verdict == Verdict::inconclusive)
    check.explanation += fmt::format(", but {}", finding.reason);
  return check;
}

void diagnose(GradientCheck& check, const Subject& subject, const Point& point,
              const Pullback& pullback, const Outcome& outcome, bool is_plain_kernel,
              Generator& generator) {
  const TracedRun run = [&](const Tensors& inputs, Tape& tape, const auto& use) {
    const Trial trial{subject.widens};
    Tensors watched;
    for (const Tensor& x : inputs) watched.push_back(tape.watch(x));
    use(watched, subject.function(watched));
  };
  Diagnosis found{.text = find_excuse(point, pullback, outcome, generator)};
  found.excuses = !found.text.empty();
  if (!found.excuses && !is_plain_kernel) found = find_culprit(point, run, outcome, generator);
  if (found.excuses) {
    check.verdict = Verdict::inconclusive;
    check.explanation += ", but " + found.text;
    return;
  }
  if (found.op.empty()) found.resemblance = find_pattern(point, pullback, outcome, generator);
  check.op = found.op;
  check.pattern = found.resemblance.pattern;
  check.factor = found.resemblance.factor;
  if (!found.text.empty()) check.explanation += "; " + found.text;
  if (!found.resemblance.text.empty())
    check.explanation += (found.op.empty() ? "; " : ": ") + found.resemblance.text;

  constexpr std::size_t most_named = 6;
  std::vector<std::string> others;
  for (const std::size_t input : outcome.failing_inputs) {
    if (input != outcome.input) others.push_back(subject.names[input]);
  }
  if (others.size() > most_named) {
    others[most_named - 1] = fmt::format("{} more", others.size() - most_named + 1);
    others.resize(most_named);
  }
  if (!others.empty())
    check.explanation += fmt::format("; also wrong: {}", fmt::join(others, ", "));
}

GradientCheck check_first_derivative(const Subject& subject, const Point& point,
                                     bool is_plain_kernel, Generator& generator) {
  if (const std::optional<DType> dtype = point.rounded_to(generator)) return too_coarse(*dtype);
  const Pullback pullback = [&](const Tensors& dy) { return subject.pull_back(dy); };
  const Outcome outcome = search(point, pullback, generator);
  GradientCheck check = report(subject, point, outcome, is_plain_kernel);
  if (check.verdict == Verdict::pass) return check;
  if (!is_deterministic(subject, point.y, 24)) return not_deterministic();
  if (check.verdict == Verdict::fail)
    diagnose(check, subject, point, pullback, outcome, is_plain_kernel, generator);
  return check;
}

GradientCheck check_each_order(Subject subject, bool is_plain_kernel, const CheckOptions& options) {
  Generator generator{options.seed};
  GradientCheck check;
  bool is_f32 = false;
  for (int order = 1; order <= options.order && check.verdict == Verdict::pass; ++order) {
    const Tensors outputs = subject(subject.inputs);
    const DType dtype = coarsest_inside(subject);
    check = screen(subject, outputs, dtype, is_plain_kernel);
    if (check.verdict == Verdict::pass) {
      is_f32 = is_f32 || dtype == DType::f32;
      Point point{subject, subject.inputs, is_f32 ? in_f32 : in_f64, generator};
      if (!is_f32 && point.is_as_rough_as_f32(generator)) {
        is_f32 = true;
        point = Point{subject, subject.inputs, in_f32, generator};
      }
      check = check_first_derivative(subject, point, is_plain_kernel, generator);
      if (order < options.order) {
        subject = subject.backward(
            shaped_as_outputs(point, random_weights(point.y.size(), generator)), order);
      }
    }
    check.order = order;
  }
  if (is_f32) {
    check.precision = DType::f32;
    check.explanation += fmt::format(
        "{}the function computes in f32, so steps start at {} of an element and the tolerance is "
        "{}",
        check.explanation.empty() ? "" : "; ", in_f32.first_step, in_f32.tolerance);
  }
  return check;
}

// Nothing if the function refuses the moved parameters, or is not finite there.
std::optional<GradientCheck> check_moved(const CheckRequest& request, const CheckOptions& options,
                                         const Generator& mover) {
  try {
    const Subject subject = runnable_subject(request, mover);
    const Values y = flatten(subject(subject.inputs));
    if (!std::all_of(y.begin(), y.end(), [](double v) { return std::isfinite(v); }))
      return std::nullopt;
    return check_each_order(subject, false, options);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

GradientCheck check_request(const CheckRequest& request, const CheckOptions& options) {
  if (options.order < 1 || options.order > 3)
    fail("check_gradients: order {} is not 1, 2 or 3", options.order);
  const NoRecord pause;
  const Rewind rewind;  // so that every trial draws the same, whatever other threads draw
  GradientCheck check =
      check_each_order(runnable_subject(request, std::nullopt), request.is_plain_kernel, options);
  if (check.verdict == Verdict::fail || request.parameters.empty()) return check;

  // A move may land on a kink, or outside the domain; the next one will hardly.
  GradientCheck elsewhere{.verdict = Verdict::inconclusive,
                          .explanation = "the function is not finite, or throws"};
  for (std::uint64_t move = 1; move <= (check.verdict == Verdict::pass ? 3 : 1) &&
                               elsewhere.verdict == Verdict::inconclusive;
       ++move)
    elsewhere = check_moved(request, options, Generator{~options.seed - move}).value_or(elsewhere);
  if (elsewhere.verdict == Verdict::pass ||
      (elsewhere.verdict == Verdict::inconclusive && check.verdict == Verdict::inconclusive))
    return check;
  elsewhere.explanation.insert(0, "with the parameters moved from their values, ");
  return elsewhere;
}

}  // namespace tare
