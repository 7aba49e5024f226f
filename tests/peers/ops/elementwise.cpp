#include "subjects.hpp"

Subjects elementwise_subjects() {
  Subjects all{
      {"atan2", of_op([](In x, Given) { return atan2(x[0], x[1]); })},
      {"polygamma",
       of_op([](In x, Given a) { return polygamma(static_cast<int>(a.integer("n")), x[0]); })},
      {"clamp", of_op([](In x, Given) { return clamp(x[0], x[1], x[2]); })},
      {"clamp from below", of_op([](In x, Given) { return clamp(x[0], x[1], {}); })},
      {"clamp from above", of_op([](In x, Given) { return clamp(x[0], {}, x[1]); })},
      {"minimum", of_op([](In x, Given) { return minimum(x[0], x[1]); })},
      {"maximum", of_op([](In x, Given) { return maximum(x[0], x[1]); })},
      {"maximum(0, x)", of_op([](In x, Given) { return maximum(0.0, x[0]); })},
      {"x * (x > 0)", of_op([](In x, Given) { return x[0] * (x[0] > 0); })},
      {"where(x > 0, 1.0, 0.0)", of_op([](In x, Given) { return where(x[0] > 0, 1.0, 0.0); })},
      {"where(x > 0, 1, -1)", of_op([](In x, Given) { return where(x[0] > 0, 1, -1); })},
      {"ELU", of_layer([](Given a) { return ELU{a.number("alpha", 1)}; })},
      {"CELU", of_layer([](Given a) { return CELU{a.number("alpha", 1)}; })},
      {"SELU", of_layer([](Given) { return SELU{}; })},
      {"Mish", of_layer([](Given) { return Mish{}; })},
      {"Hardswish", of_layer([](Given) { return Hardswish{}; })},
      {"Hardsigmoid", of_layer([](Given) { return Hardsigmoid{}; })},
      {"GELUTanh", of_layer([](Given) { return GELUTanh{}; })},
  };
  const std::map<std::string, Tensor (*)(const Tensor&)> functions{
      {"abs", abs},       {"sign", sign},      {"square", square}, {"reciprocal", reciprocal},
      {"log2", log2},     {"log10", log10},    {"tan", tan},       {"asin", asin},
      {"acos", acos},     {"atan", atan},      {"sinh", sinh},     {"cosh", cosh},
      {"tanh", tanh},     {"asinh", asinh},    {"acosh", acosh},   {"atanh", atanh},
      {"lgamma", lgamma}, {"digamma", digamma}};
  for (const auto& [name, function] : functions)
    all[name] = of_op([function = function](In x, Given) { return function(x[0]); });
  return all;
}
