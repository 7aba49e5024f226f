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
