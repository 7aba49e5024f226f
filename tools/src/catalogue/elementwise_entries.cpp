// The catalogue's entries for the element-wise ops.
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>

#include "entries.hpp"

namespace tare {
namespace {

Op unary(std::string_view name, Tensor (*function)(const Tensor&), Fill fill = Fill::normal) {
  return of_x(name, {}, [function](const Tensor& x, Set) { return function(x); },
              {"x", {3, 7}, fill}, {{}});
}

Op binary(std::string_view name, Tensor (*function)(const Tensor&, const Tensor&),
          Fill other = Fill::normal, Fill first = Fill::normal) {
  const auto sample = [=](const Shape& a, const Shape& b) {
    return Sample{{{"x", a, first}, {"other", b, other}}};
  };
  return {name,
          {{"x"}, {"other"}},
          {},
          [function](In in, Set) { return result(function(in("x"), in("other"))); },
          {sample({3, 5}, {3, 5}), sample({2, 3, 2}, {3, 1}), sample({}, {4}),
           sample({2, 1, 2, 1}, {2, 1, 3})}};
}

Tensor polygamma_of(const Tensor& x, Set s) {
  const Index n = s.integer("n");
  if (n != static_cast<int>(n)) s.refuse("n", "from 0 to 100");
  return polygamma(static_cast<int>(n), x);
}

void add_elementwise(std::vector<Op>& ops) {
  const SampleInput any{"x", {3, 7}};
  ops.insert(
      ops.end(),
      {
          binary("add", operator+),
          binary("sub", operator-),
          binary("mul", operator*),
          binary("div", operator/, Fill::positive),
          unary("neg", operator-),
          unary("abs", abs),
          unary("square", square),
          unary("sqrt", sqrt, Fill::positive),
          unary("exp", exp),
          unary("log", log, Fill::positive),
          unary("tanh", tanh).rounding_as(tanh_kernel),
          unary("sigmoid", sigmoid).rounding_as(sigmoid_kernel),
          unary("relu", relu),
          unary("rsqrt", rsqrt, Fill::positive),
          unary("expm1", expm1).rounding_as(expm1_kernel),
          unary("log1p", log1p, Fill::positive),
          unary("sin", sin),
          unary("cos", cos),
          unary("erf", erf),
          unary("softplus", softplus).rounding_as(smooth_rectifier_kernel),
          unary("gelu", gelu).rounding_as(smooth_rectifier_kernel),
          unary("gelu_tanh", gelu_tanh).rounding_as(smooth_rectifier_kernel),
          unary("silu", silu).rounding_as(smooth_rectifier_kernel),
          unary("reciprocal", reciprocal, Fill::positive),
          unary("log2", log2, Fill::positive),
          unary("log10", log10, Fill::positive),
          unary("tan", tan, Fill::below_one),
          unary("asin", asin, Fill::below_one).rounding_as(one_minus_square_kernel),
          unary("acos", acos, Fill::below_one).rounding_as(one_minus_square_kernel),
          unary("atanh", atanh, Fill::below_one).rounding_as(one_minus_square_kernel),
          unary("acosh", acosh, Fill::above_one).rounding_as(one_minus_square_kernel),
          unary("atan", atan),
          unary("sinh", sinh),
          unary("cosh", cosh),
          unary("asinh", asinh),
          unary("lgamma", lgamma, Fill::positive),
          unary("digamma", digamma, Fill::positive),
          unary("selu", selu),
          unary("hardsigmoid", hardsigmoid),
          unary("hardswish", hardswish),
          unary("mish", mish).rounding_as(smooth_rectifier_kernel),
          binary("atan2", atan2),
          binary("minimum", minimum),
          binary("maximum", maximum),
          binary("pow_tensor", pow, Fill::normal, Fill::positive).rounding_as(power_kernel),
          {"where",
           {{"condition", Role::constant}, {"x"}, {"other"}},
           {},
           [](In in, Set) { return result(where(in("condition"), in("x"), in("other"))); },
           {{{{"condition", {3, 4}, Fill::mask}, {"x", {2, 1, 4}}, {"other", {3, 1}}}}}},
          of_x("pow", {{"exponent"}},
               [](const Tensor& x, Set s) { return pow(x, s.number("exponent")); },
               {"x", {3, 7}, Fill::positive}, {{"exponent=-0.75"}, {"exponent=2"}}),
          of_x("leaky_relu", {{"slope", "0.01"}},
               [](const Tensor& x, Set s) { return leaky_relu(x, s.number("slope")); }, any,
               {{"slope=0.2"}}),
          of_x("elu", {{"alpha", "1"}},
               [](const Tensor& x, Set s) { return elu(x, s.number("alpha")); }, any,
               {{}, {"alpha=0.3"}}),
          of_x("celu", {{"alpha", "1"}},
               [](const Tensor& x, Set s) { return celu(x, s.number("alpha")); }, any,
               {{"alpha=2"}, {"alpha=-1.5"}}),
          of_x("polygamma", {{"n"}}, polygamma_of, {"x", {3, 7}, Fill::positive},
               {{"n=1"}, {"n=2"}}),
          {"clamp_tensor",
           {{"x"}, {"low"}, {"high"}},
           {},
           [](In in, Set) { return result(clamp(in("x"), in("low"), in("high"))); },
           {{{{"x", {3, 7}}, {"low", {7}}, {"high", {3, 1}, Fill::positive}}},
            {{{"x", {5}}, {"low", {3, 5}}, {"high", {2, 1, 1}}}}}},
          of_x("clamp", {{"low", "-inf"}, {"high", "inf"}},
               [](const Tensor& x, Set s) { return clamp(x, s.number("low"), s.number("high")); },
               any, {{"low=-0.5", "high=1"}}),
      });
}

}  // namespace

std::vector<Op> elementwise_entries() {
  std::vector<Op> ops;
  add_elementwise(ops);
  return ops;
}

}  // namespace tare
