// Running an entry of the catalogue: on given tensors, and under the gradient checker.
#include <fmt/ranges.h>

#include <algorithm>
#include <tare/tape.hpp>

#include "lib/fail.hpp"
#include "tools/samples.hpp"

namespace tare {
namespace {

Named inputs_among(const Op& op, const Named& tensors) {
  Named inputs;
  std::vector<std::string_view> names;
  for (const auto& [name, role] : op.inputs) {
    names.push_back(name);
    if (tensors.contains(name)) {
      inputs.emplace(name, tensors(name));
    } else if (role == Role::required || role == Role::constant) {
      fail("{}: the input '{}' is missing", op.name, name);
    }
  }
  for (const auto& [name, value] : tensors) {
    if (name != "dy" && !inputs.contains(name) && !op.is_output(name) &&
        !name.starts_with("tolerance.")) {
      fail("{}: there is no input '{}'; it takes {} and dy", op.name, name, fmt::join(names, ", "));
    }
  }
  return inputs;
}

GradientCheck check_sample(const Op& op, const Named& given, const std::vector<std::string>& words,
                           int order) {
  const Settings settings = op.settings(words);
  const std::vector<std::string> names = op.differentiable(given);
  Tensors point;
  for (const std::string& name : names) point.push_back(given(name));
  const auto function = [&](const Tensors& varied) {
    Named inputs = given;
    for (std::size_t i = 0; i < names.size(); ++i) inputs[names[i]] = varied[i];
    return op.call(inputs, settings)("y");
  };
  GradientCheck check = check_gradients(function, point, {.order = order});
  if (check.verdict != Verdict::pass) {
    check.explanation += fmt::format(" (inputs {}; x {}; settings: {})", fmt::join(names, ", "),
                                     given("x").shape(), fmt::join(words, " "));
  }
  return check;
}

}  // namespace

Named evaluate_op(const Op& op, const Named& tensors, const Settings& settings) {
  Named inputs = inputs_among(op, tensors);
  const Tensor dy = tensors("dy");
  if (!dy.defined()) return op.call(inputs, settings);

  Tape tape;
  const std::vector<std::string> names = op.differentiable(inputs);
  Tensors watched;
  for (const std::string& name : names) {
    require_floating(op.name, inputs[name].value(), name);
    inputs[name] = watched.emplace_back(tape.watch(inputs[name]));
  }
  Named outputs = op.call(inputs, settings);
  const Tensor y = outputs("y");
  if (dy.shape() != y.shape() || dy.dtype() != y.dtype()) {
    fail("{}: dy is {}, but y is {}{}", op.name, describe(dy.value()), describe(y.value()),
         settings.has("layout") ? fmt::format(" (layout {})", settings.layout()) : "");
  }
  const Tensors gradients = tape.gradient(y, watched, dy, {.allow_unused = true});
  for (std::size_t i = 0; i < names.size(); ++i) outputs["d" + names[i]] = gradients[i];
  return outputs;
}

GradientCheck check_op(const Op& op, int order) {
  GradientCheck worst{.order = order};
  for (const Sample& sample : op.samples) {
    GradientCheck check = check_sample(op, sample.draw(DType::f64), sample.settings, order);
    if (check.verdict != Verdict::pass) return check;
    worst.error = std::max(worst.error, check.error);
  }
  const TestInputs large = make_samples(
      op, {.shape = usual_shape(op, op.settings({})), .dtype = DType::f64, .ordinary_only = true});
  const GradientCheck check = check_sample(op, large.cases[0].tensors, large.words, 1);
  worst.error = std::max(worst.error, check.error);
  return check.verdict == Verdict::pass ? worst : check;
}

}  // namespace tare
