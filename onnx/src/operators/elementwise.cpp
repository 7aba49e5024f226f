// Arithmetic, activations, logic and casts.
#include <algorithm>
#include <cmath>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>
#include <tare/random.hpp>
#include <tare/reductions.hpp>

#include "autograd/identity.hpp"
#include "lib/fail.hpp"
#include "lib/functions/activations.hpp"
#include "onnx/operators.hpp"

namespace tare::onnx {
namespace {

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Tensor&, const Tensor&);

Operator unary(std::string_view name, Unary function) {
  return {name, {1}, [function](const Call& call) { return function(call[0]); }};
}

Tensor combined(const Call& call, Binary function) {
  Tensor y = call[0];
  for (std::size_t i = 1; i < call.inputs.size(); ++i) {
    checked_broadcast(y.shape(), call[i].shape());
    y = function(y, call[i]);
  }
  return y;
}

Operator binary(std::string_view name, Binary function, Arity arity = {2}) {
  return {name, arity, [function](const Call& call) { return combined(call, function); }};
}

// Integers are divided and raised in f64.
Tensor as_f64(const Tensor& x) {
  Tensor wide = x.to(DType::f64);
  if (x.size() > 0 && max(abs(wide)).value().item() >= 0x1p53)
    fail("the integers of {} reach 2^53, the limit", describe(x.value()));
  return wide;
}

Tensor truncated_quotient(const Tensor& a, const Tensor& b) {
  const Tensor ratio = as_f64(a) / as_f64(b);
  if (sum(b == 0).value().item() > 0) fail("an integer is divided by 0");
  return ratio.to(a.dtype());
}

Tensor quotient(const Tensor& a, const Tensor& b) {
  return is_floating(a.dtype()) ? a / b : truncated_quotient(a, b);
}

// With `fmod` it has the sign of a, and else that of b.
Tensor remainder_of(const Call& call) {
  const Tensor& a = call[0];
  const Tensor& b = call[1];
  checked_broadcast(a.shape(), b.shape());
  if (is_floating(a.dtype())) fail("it takes only integers, not {}", describe(a.value()));
  Tensor rest = a - truncated_quotient(a, b) * b;
  return call.flag("fmod") ? rest : where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest);
}

Tensor power(const Tensor& x, const Tensor& exponent) {
  if (!is_floating(x.dtype())) return as_f64(pow(as_f64(x), exponent.to(DType::f64))).to(x.dtype());
  if (exponent.size() > 1 || exponent.size() == 0 || exponent.rank() > x.rank() ||
      Identity::of(exponent) != 0)
    return pow(x, exponent.to(x.dtype()));
  return exponent.item() == 2 ? square(x) : pow(x, exponent.item());
}

// A bound that was computed has a gradient, and an integer may not fit in a double.
Tensor clip(const Call& call) {
  const double high = call.number("max", 2, INFINITY);
  const double low = call.number("min", 1, -INFINITY);
  const auto is_number = [](const Tensor& bound) {
    return !bound.defined() || (Identity::of(bound) == 0 && is_floating(bound.dtype()));
  };
  if (is_number(call[1]) && is_number(call[2])) return clamp(call[0], std::min(low, high), high);
  const auto bound = [&](std::size_t i) {
    return call[i].defined() ? call[i].reshape({}) : Tensor{};
  };
  return clamp(call[0], bound(1), bound(2));
}

Tensor gelu_of(const Call& call) {
  return call.text("approximate", "none") == "none" ? gelu(call[0]) : gelu_tanh(call[0]);
}

// Attributes are stored in f32.
bool rounds_alike(double a, double b) { return static_cast<float>(a) == static_cast<float>(b); }

Tensor hardsigmoid_of(const Call& call) {
  const double alpha = call.number("alpha", 0.2);
  const double beta = call.number("beta", 0.5);
  return rounds_alike(alpha, 1.0 / 6) && beta == 0.5 ? hardsigmoid(call[0])
                                                     : clamp(alpha * call[0] + beta, 0, 1);
}

Tensor selu_of(const Call& call) {
  using functions::Selu;
  const double alpha = call.number("alpha", Selu::alpha);
  const double gamma = call.number("gamma", Selu::scale);
  return rounds_alike(alpha, Selu::alpha) && rounds_alike(gamma, Selu::scale)
             ? selu(call[0])
             : gamma * elu(call[0], alpha);
}

Tensor chosen_by(const Call& call) {
  checked_broadcast(call[0].shape(), checked_broadcast(call[1].shape(), call[2].shape()));
  return where(call[0], call[1], call[2]);
}

Tensors dropped_out(const Call& call) {
  const Tensor& x = call[0];
  const bool training = call.training.value_or(call.number("training_mode", 2, 0) != 0);
  const double ratio = training ? call.number("ratio", 1, 0.5) : 0;
  // A node's seed is mixed with a draw, so that masks change from step to step and runs resume.
  std::optional<Generator> seeded;
  if (const auto* const seed = call.find<Index>("seed"); seed != nullptr && ratio > 0)
    seeded.emplace(
        static_cast<std::uint64_t>(*seed ^ randint(0, Index{1} << 32, {}).to_vector<Index>()[0]));
  Generator& generator = seeded ? *seeded : default_generator();
  if (!call.wants(1)) return {dropout(x, ratio, generator)};
  const Tensor scales = dropout(ones(x.shape(), x.dtype()), ratio, generator);
  return {x * scales, call.opset < 10 ? (scales != 0).to(x.dtype()) : scales != 0};
}

Tensor cast(const Call& call) {
  constexpr Index int32 = 6;
  const Index type = call.integer("to");
  Tensor y = call[0].to(call.precision.of(dtype_of_type(type).value_or(DType::f32)));
  if (type == int32 && sum((y < INT32_MIN) | (y > INT32_MAX)).value().item() > 0)
    fail("some values of {} do not fit in int32", describe(call[0].value()));
  return y;
}

}  // namespace

Operators elementwise_operators() {
  using namespace takes;
  using T = const Tensor&;
  using C = const Call&;
  const Arity several{1, any_number};
  // Both are about 8-bit floats, to which nothing here converts.
  const AttributeSpec saturate = flag("saturate");
  const AttributeSpec round_mode = text("round_mode", {"up", "down", "nearest"});
  return {
      unary("Abs", abs),
      unary("Acos", acos),
      unary("Acosh", acosh),
      unary("Asin", asin),
      unary("Asinh", asinh),
      unary("Atan", atan),
      unary("Atanh", atanh),
      unary("Ceil", ceil),
      unary("Cos", cos),
      unary("Cosh", cosh),
      unary("Erf", erf),
      unary("Exp", exp),
      unary("Floor", floor),
      unary("HardSwish", hardswish),
      unary("IsNaN", [](T x) { return x != x; }),
      unary("Log", log),
      unary("Mish", mish),
      unary("Neg", [](T x) { return -x; }),
      unary("Not", [](T x) { return !x; }),
      unary("Reciprocal", reciprocal),
      unary("Relu", relu),
      unary("Round", round),
      unary("Sigmoid", sigmoid),
      unary("Sign", sign),
      unary("Sin", sin),
      unary("Sinh", sinh),
      unary("Softplus", softplus),
      unary("Sqrt", sqrt),
      unary("Tan", tan),
      unary("Tanh", tanh),
      binary("Add", [](T a, T b) { return a + b; }),
      binary("And", [](T a, T b) { return a & b; }),
      binary("Div", quotient),
      binary("Equal", [](T a, T b) { return a == b; }),
      binary("Greater", [](T a, T b) { return a > b; }),
      binary("GreaterOrEqual", [](T a, T b) { return a >= b; }),
      binary("Less", [](T a, T b) { return a < b; }),
      binary("LessOrEqual", [](T a, T b) { return a <= b; }),
      binary("Max", maximum, several),
      binary("Min", minimum, several),
      binary("Mul", [](T a, T b) { return a * b; }),
      binary("Or", [](T a, T b) { return a | b; }),
      binary("Pow", power),
      binary("PRelu", [](T x, T slope) { return where(x > 0, x, slope * x); }),
      binary("Sub", [](T a, T b) { return a - b; }),
      binary(
          "Sum", [](T a, T b) { return a + b; }, several),
      binary("Xor", [](T a, T b) { return a != b; }),
      {"Cast",
       {1},
       cast,
       {integer("to", {1, 2, 6, 7, 9, 10, 11, 16}).required(), saturate, round_mode}},
      {"CastLike",
       {.least = 2, .first_setting = 1},
       [](C call) { return call[0].to(call[1].dtype()); },
       {saturate, round_mode}},
      {"Celu",
       {1},
       [](C call) { return celu(call[0], call.number("alpha", 1)); },
       {number("alpha")}},
      {"Clip",
       {.most = 3, .first_setting = 1},
       clip,
       {number("min").until(10), number("max").until(10)}},
      {"Dropout",
       {.most = 3, .outputs = 2, .first_setting = 1},
       dropped_out,
       {number("ratio").until(11), integer("seed")}},
      {"Elu", {1}, [](C call) { return elu(call[0], call.number("alpha", 1)); }, {number("alpha")}},
      {"Gelu", {1}, gelu_of, {text("approximate", {"none", "tanh"})}},
      {"HardSigmoid", {1}, hardsigmoid_of, {number("alpha"), number("beta")}},
      {"Identity",
       {1},
       [](C call) { return call.node.training.is_detached ? stop_gradient(call[0]) : call[0]; }},
      {"LeakyRelu",
       {1},
       [](C call) { return leaky_relu(call[0], call.number("alpha", 0.01)); },
       {number("alpha")}},
      {"Mod", {2}, remainder_of, {flag("fmod")}},
      {"Selu", {1}, selu_of, {number("alpha"), number("gamma")}},
      {"Swish",
       {1},
       [](C call) { return call[0] * sigmoid(call.number("alpha", 1) * call[0]); },
       {number("alpha")}},
      {"Where", {3}, chosen_by},
  };
}

}  // namespace tare::onnx
