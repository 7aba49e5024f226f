// Wrong formulas that kernels are often written with.
#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>
#include <tare/reductions.hpp>
#include <utility>

#include "causes.hpp"
#include "lib/fail.hpp"
#include "norm_model.hpp"

namespace tare {
namespace {

struct Formula {
  std::string text;
  Named outputs;
};

std::vector<Formula> norm_formulas(const Submission& given, const Settings& settings) {
  const NormModel model{*given.op, widened(given.inputs), settings};
  const std::string outside =
      "eps is outside the root: the kernel divides by sqrt(var) + eps, not by sqrt(var + eps)";
  const std::string unbiased =
      "the kernel normalizes by the unbiased variance, dividing by m - 1 and not by m";
  const std::string dropped =
      "a term of dx is dropped: dx = rstd * (g - mean(g) - xhat * mean(g * xhat)) lacks ";
  std::vector<std::pair<std::string, NormMistake>> mistakes;
  for (const bool usual_dx : {false, true}) {
    mistakes.push_back({outside, {.eps_outside_root = true, .usual_dx = usual_dx}});
    if (!model.measures_statistics()) break;
    mistakes.push_back({unbiased, {.unbiased = true, .usual_dx = usual_dx}});
    mistakes.push_back({unbiased + ", and eps is outside the root",
                        {.eps_outside_root = true, .unbiased = true, .usual_dx = usual_dx}});
  }
  if (model.measures_statistics() && given.outputs.contains("dx")) {
    mistakes.push_back({dropped + "mean(g)", {.no_mean_term = true}});
    mistakes.push_back({dropped + "xhat * mean(g * xhat)", {.no_projection_term = true}});
    mistakes.push_back({dropped + "both means, as if the statistics were constants",
                        {.no_mean_term = true, .no_projection_term = true}});
  }
  // What is left over after whole blocks of 2, 4, 8 and so on.
  const bool sums = given.outputs.contains("dgamma") || given.outputs.contains("dbeta");
  for (Index block = 1, before = 0; sums && block < model.samples() && block <= 256; block *= 2) {
    const Index tail = std::max<Index>(model.samples() % block, 1);
    if (std::exchange(before, tail) == tail) continue;
    mistakes.push_back(
        {fmt::format("the sums for dgamma and dbeta leave out the last {} of {} rows", tail,
                     model.samples()),
         {.samples_left_out = tail}});
  }
  std::vector<Formula> formulas;
  formulas.reserve(mistakes.size());
  for (const auto& [text, mistake] : mistakes) formulas.push_back({text, model.outputs(mistake)});
  return formulas;
}

std::vector<Formula> lrn_formulas(const Submission& given, const Settings& settings,
                                  const Named& right) {
  if (!given.outputs.contains("dx")) return {};
  const Named inputs = widened(given.inputs);
  const Tensor x = inputs("x");
  const auto size = static_cast<double>(settings.integer("size"));
  const double divisor = settings.is("convention", "tensorflow") ? 1
                         : settings.is("region", "within")       ? size * size
                                                                 : size;
  const double beta = settings.number("beta");
  const Tensor first = lrn_first_term(inputs, right);
  const Tensor over_s = where(x == 0, 0, pow(right("y") / x, 1 / beta));
  const std::string text = "LRN's neighbour terms are left out of dx: ";
  return {
      {text + "of the sum over the windows that hold a channel, it keeps only that channel's own",
       {{"dx", first * (1 - 2 * settings.number("alpha") / divisor * beta * square(x) * over_s)}}},
      {text + "it is dy * s^-beta alone, as if s were a constant", {{"dx", first}}}};
}

std::vector<Formula> softmax_formulas(const Submission& given, const Named& right) {
  if (!given.outputs.contains("dx")) return {};
  const Tensor dy = given.inputs("dy").to(DType::f64);
  const Tensor y = right("y");
  const std::string dropped = "a term of dx is dropped: ";
  if (given.op->name == "log_softmax")
    return {{dropped + "dx = dy - exp(y) * sum(dy) lacks the sum", {{"dx", dy}}}};
  return {{dropped + "dx = y * (dy - sum(y * dy)) lacks the sum", {{"dx", y * dy}}},
          {"the cross terms of dx are missing: it is y * (1 - y) * dy, as for a sigmoid",
           {{"dx", y * (1 - y) * dy}}}};
}

}  // namespace

std::optional<Cause> other_formula_and_eps(const Submission& given) {
  if (!is_mean_variance_norm(*given.op) || !given.settings().has("eps")) return std::nullopt;
  std::optional<Cause> best;
  for (const char* eps : {"1e-06", "1e-08", "1e-12", "0.001", "0.0001"}) {
    Submission changed = given;
    changed.attributes["eps"] = eps;
    const std::optional<Cause> cause = other_formula(changed, changed.expect());
    if (cause && (!best || cause->misfit < 0.9 * best->misfit))
      best = {cause->text + "; and its eps is about " + eps, {}, cause->misfit};
  }
  return best;
}

std::optional<Cause> constant_factor(const Submission& given, const Expected& expected,
                                     const Judged& judged) {
  Expected scaled = expected;
  std::string text;
  for (const JudgedOutput& output : judged) {
    if (output.passes()) continue;
    Tensor& value = scaled.values[output.name];
    const double factor =
        (sum(given.outputs(output.name).to(DType::f64).reshape(value.shape()) * value) /
         sum(square(value)))
            .item();
    if (output.count < 2 || !(std::abs(factor - 1) > 0.05)) return std::nullopt;
    value *= factor;
    scaled.sizes[output.name] *= std::abs(factor);
    if (const auto found = scaled.roundings.find(output.name); found != scaled.roundings.end()) {
      found->second.size *= std::abs(factor);
      found->second.magnitude *= std::abs(factor);
      for (Tensor& term : found->second.terms) term *= factor;
    }
    text += (text.empty() ? "" : ", ") + output.name +
            (factor == 0 ? " is all zero"
             : std::abs(factor + 1) < given.share()
                 ? " has the wrong sign"
                 : fmt::format(" is {:.4g} times what it should be", factor));
  }
  return all_pass(given.judge(scaled)) ? std::optional{Cause{text}} : std::nullopt;
}

std::optional<Cause> other_formula(const Submission& given, const Expected& expected) {
  const Settings settings = given.settings();
  const std::vector<Formula> formulas =
      is_mean_variance_norm(*given.op)      ? norm_formulas(given, settings)
      : given.op->name == "lrn"             ? lrn_formulas(given, settings, expected.values)
      : given.op->name.ends_with("softmax") ? softmax_formulas(given, expected.values)
                                            : std::vector<Formula>{};
  std::optional<Cause> best;
  for (const Formula& formula : formulas) {
    Expected changed = expected;
    for (auto& [name, value] : changed.values) {
      if (formula.outputs.contains(name)) value = formula.outputs(name).reshape(value.shape());
    }
    const Judged judged = given.judge(changed);
    if (all_pass(judged) && (!best || misfit_of(judged) < 0.9 * best->misfit))
      best = {formula.text, {}, misfit_of(judged)};
  }
  return best;
}

}  // namespace tare
