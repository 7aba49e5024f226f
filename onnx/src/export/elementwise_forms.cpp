// The ONNX forms of element-wise ops.
#include "translation.hpp"

namespace tare::onnx {
namespace {

// It works in whatever order its inputs come in.
Form pointwise(const std::function<std::string(Translation&, const Names&)>& write,
               std::size_t inputs = 1) {
  return [=](Translation& t) {
    const Axes order = t.present_order();
    Names names;
    for (std::size_t i = 0; i < inputs; ++i) names.push_back(t.in(i, order));
    t.give(write(t, names), order);
  };
}

Form plain(const char* op, std::size_t inputs = 1) {
  return pointwise([op](Translation& t, const Names& x) { return t.node(op, x); }, inputs);
}

// tanh(x / 2) * (exp(x) + 1), which does not cancel near 0.
std::string expm1_form(Translation& t, const Names& x) {
  return t.node("Mul", {t.node("Tanh", {t.node("Mul", {x[0], t.number(0.5)})}),
                        t.node("Add", {t.node("Exp", x), t.number(1)})});
}

// With u = 1 + x, what the sum rounded away is added back as (x - (u - 1)) / u.
std::string log1p_form(Translation& t, const Names& x) {
  const std::string one = t.number(1);
  const std::string u = t.node("Add", {x[0], one});
  const std::string lost = t.node("Div", {t.node("Sub", {x[0], t.node("Sub", {u, one})}), u});
  const std::string is_small = t.node("Less", {t.node("Abs", x), one});
  return t.node("Add", {t.node("Log", {u}), t.node("Where", {is_small, lost, t.number(0)})});
}

// Runtimes have no Where for booleans.
std::string where_form(Translation& t, const Names& x) {
  if (t.result().dtype != DType::boolean) return t.node("Where", x);
  return t.node("Or", {t.node("And", {x[0], x[1]}), t.node("And", {t.node("Not", {x[0]}), x[2]})});
}

}  // namespace

Forms elementwise_forms() {
  using T = Translation&;
  using X = const Names&;
  return {
      {"abs", plain("Abs")},
      {"add", plain("Add", 2)},
      {"ceil", plain("Ceil")},
      {"clamp", pointwise([](T t, X x) {
         return t.node("Clip",
                       {x[0], t.number(t.get<double>("low")), t.number(t.get<double>("high"))});
       })},
      {"cos", plain("Cos")},
      {"div", plain("Div", 2)},
      {"dropout", pointwise([](T t, X x) {
         return t.node("Dropout", {x[0], t.number(t.get<double>("p")), t.constant(scalar(true))});
       })},
      {"equal", plain("Equal", 2)},
      {"erf", plain("Erf")},
      {"exp", plain("Exp")},
      {"expm1", pointwise(expm1_form)},
      {"floor", plain("Floor")},
      {"gelu", pointwise([](T t, X x) {
         t.need_opset(20);
         return t.node("Gelu", x);
       })},
      {"gelu_tanh", pointwise([](T t, X x) {
         t.need_opset(20);
         return t.node("Gelu", x, {{"approximate", std::string{"tanh"}}});
       })},
      {"greater", plain("Greater", 2)},
      {"greater_equal", plain("GreaterOrEqual", 2)},
      {"leaky_relu", pointwise([](T t, X x) {
         return t.node("LeakyRelu", x, {{"alpha", t.get<double>("slope")}});
       })},
      {"less", plain("Less", 2)},
      {"less_equal", plain("LessOrEqual", 2)},
      {"log", plain("Log")},
      {"log1p", pointwise(log1p_form)},
      {"maximum", plain("Max", 2)},
      {"minimum", plain("Min", 2)},
      {"mul", plain("Mul", 2)},
      {"neg", plain("Neg")},
      {"not_equal", pointwise([](T t, X x) { return t.node("Not", {t.node("Equal", x)}); }, 2)},
      {"onnx_output", pointwise([](T, X x) { return x[0]; })},
      {"pow", pointwise([](T t, X x) {
         return t.node("Pow", {x[0], t.number(t.get<double>("exponent"))});
       })},
      {"pow_tensor", plain("Pow", 2)},
      {"relu", plain("Relu")},
      {"round", plain("Round")},
      {"sigmoid", plain("Sigmoid")},
      {"sign", plain("Sign")},
      {"silu", pointwise([](T t, X x) {
         return t.node("Mul", {x[0], t.node("Sigmoid", x)});
       })},
      {"sin", plain("Sin")},
      {"softplus", plain("Softplus")},
      {"sqrt", plain("Sqrt")},
      {"square", pointwise([](T t, X x) {
         return t.node("Mul", {x[0], x[0]});
       })},
      {"sub", plain("Sub", 2)},
      {"tanh", plain("Tanh")},
      {"to", pointwise([](T t, X x) { return t.cast(x[0], t.input(0).dtype, t.result().dtype); })},
      {"watch", pointwise([](T, X x) { return x[0]; })},
      {"where", pointwise(where_form, 3)},
  };
}

}  // namespace tare::onnx
