#include <cmath>
#include <limits>
#include <numbers>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>

#include "autograd/rules.hpp"
#include "autograd/trace.hpp"
#include "lib/fail.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

using raw::Constants, raw::Unary;

// NaN compares as neither above nor below, so it stands for a bound that is not there.
constexpr double no_bound = std::numeric_limits<double>::quiet_NaN();

// An op whose rule gives dx.
template <class Derivative>
Tensor record_unary(std::string_view op, Unary function, const Tensor& x, Saves saves,
                    Derivative dx, const Constants& constants = {},
                    const Attributes& attributes = {}) {
  const auto rule = [dx](const Backward& b) { return Tensors{dx(b)}; };
  return record(op, raw::unary(op, function, x.value(), constants), {x}, rule,
                {.attributes = attributes, .saves = saves});
}

Tensor step_function(std::string_view op, Unary function, const Tensor& x) {
  return record_constant(op, raw::unary(op, function, x.value()), {x});
}

// dy where x is strictly between the bounds, and slope * dy elsewhere. It is its own gradient.
Tensor gate(const char* op, const Array& x, const Tensor& dy, const Constants& bounds) {
  const auto rule = [=](const Backward& b) { return Tensors{gate(op, x, b.dy(), bounds)}; };
  return record(op, raw::binary(op, raw::Binary::gate, x, dy.value(), bounds), {dy}, rule,
                {.saves = Saves::nothing});
}

// gelu'(x) * dy in one pass, where ordinary ops would take ten.
Tensor gelu_gradient(const Tensor& x, const Tensor& dy) {
  const auto rule = [](const Backward& b) {
    const auto dx = [&] {
      const Tensor x2 = square(b.input(0).to(work_dtype(b.input_dtype(0))));
      const Tensor bend =
          std::numbers::inv_sqrtpi / std::numbers::sqrt2 * exp(-0.5 * x2) * (2 - x2);
      return b.dy() * b.input(1) * bend.to(b.input_dtype(0));
    };
    return wanted(b, dx, [&] { return gelu_gradient(b.input(0), b.dy()); });
  };
  return record("gelu_backward",
                raw::binary("gelu", raw::Binary::gelu_gradient, x.value(), dy.value()), {x, dy},
                rule, {.saves = Saves::inputs});
}

}  // namespace

Tensor operator-(const Tensor& x) {
  if (x.dtype() == DType::i64) return 0 - x;
  return record_unary("neg", Unary::neg, x, Saves::nothing,
                      [](const Backward& b) { return -b.dy(); });
}

Tensor abs(const Tensor& x) {
  const auto dx = [](const Backward& b) { return b.dy() * sign(b.input(0)); };
  return record_unary("abs", Unary::abs, x, Saves::inputs, dx);
}

Tensor square(const Tensor& x) {
  const auto dx = [](const Backward& b) { return b.dy() * (2 * b.input(0)); };
  return record_unary("square", Unary::square, x, Saves::inputs, dx);
}

Tensor sqrt(const Tensor& x) {
  const auto dx = [](const Backward& b) { return b.dy() / (2 * b.output()); };
  return record_unary("sqrt", Unary::sqrt, x, Saves::output, dx);
}

Tensor pow(const Tensor& x, double exponent) {
  const auto dx = [exponent](const Backward& b) {
    if (exponent == 0) return Tensor{};
    const DType wide =
        work_dtype(b.input_dtype(0));  // the power can overflow f16 where dx does not
    return (b.dy().to(wide) * (exponent * pow(b.input(0).to(wide), exponent - 1)))
        .to(b.input_dtype(0));
  };
  return record_unary("pow", Unary::pow, x, Saves::inputs, dx, {.exponent = exponent},
                      {{"exponent", exponent}});
}

Tensor exp(const Tensor& x) {
  const auto dx = [](const Backward& b) { return b.dy() * b.output(); };
  return record_unary("exp", Unary::exp, x, Saves::output, dx);
}

Tensor log(const Tensor& x) {
  const auto dx = [](const Backward& b) { return b.dy() / b.input(0); };
  return record_unary("log", Unary::log, x, Saves::inputs, dx);
}

Tensor tanh(const Tensor& x) {
  const auto dx = [](const Backward& b) { return b.dy() * (1 - square(b.output())); };
  return record_unary("tanh", Unary::tanh, x, Saves::output, dx);
}

Tensor sigmoid(const Tensor& x) {
  const auto dx = [](const Backward& b) { return b.dy() * (b.output() * (1 - b.output())); };
  return record_unary("sigmoid", Unary::sigmoid, x, Saves::output, dx);
}

Tensor relu(const Tensor& x) {
  static constexpr Constants bounds{.low = 0, .high = no_bound};
  const auto dx = [](const Backward& b) {
    return gate("relu_backward", b.output().value(), b.dy(), bounds);
  };
  return record_unary("relu", Unary::clamp, x, Saves::output, dx, bounds);
}

Tensor leaky_relu(const Tensor& x, double slope) {
  const Constants bounds{.low = 0, .high = no_bound, .slope = slope};
  const auto dx = [bounds](const Backward& b) {
    return gate("leaky_relu_backward", b.input(0).value(), b.dy(), bounds);
  };
  return record_unary("leaky_relu", Unary::leaky_relu, x, Saves::inputs, dx, bounds,
                      {{"slope", slope}});
}

Tensor clamp(const Tensor& x, double low, double high) {
  if (!(low <= high)) fail("clamp: low {} is not at most high {}", low, high);
  if (x.dtype() == DType::i64) {
    constexpr double end = 0x1p63;  // of i64's range, past which a bound holds nothing back
    const Tensor raised = low <= -end ? x : where(x < low, std::ceil(low), x);
    return high >= end ? raised : where(raised > high, std::floor(high), raised);
  }
  const Constants bounds{.low = low, .high = high};
  const auto dx = [](const Backward& b) { return where(b.output() == b.input(0), b.dy(), 0); };
  return record_unary("clamp", Unary::clamp, x, Saves::both, dx, bounds,
                      {{"low", low}, {"high", high}});
}

Tensor rsqrt(const Tensor& x) {
  require_floating("rsqrt", x.value());
  return 1 / sqrt(x);
}

Tensor expm1(const Tensor& x) {
  return record_unary("expm1", Unary::expm1, x, Saves::inputs,
                      [](const Backward& b) { return b.dy() * exp(b.input(0)); });
}

Tensor log1p(const Tensor& x) {
  return record_unary("log1p", Unary::log1p, x, Saves::inputs,
                      [](const Backward& b) { return b.dy() / (1 + b.input(0)); });
}

Tensor sin(const Tensor& x) {
  return record_unary("sin", Unary::sin, x, Saves::inputs,
                      [](const Backward& b) { return b.dy() * cos(b.input(0)); });
}

Tensor cos(const Tensor& x) {
  return record_unary("cos", Unary::cos, x, Saves::inputs,
                      [](const Backward& b) { return -b.dy() * sin(b.input(0)); });
}

Tensor erf(const Tensor& x) {
  const auto dx = [](const Backward& b) {
    return b.dy() * (2 * std::numbers::inv_sqrtpi * exp(-square(b.input(0))));
  };
  return record_unary("erf", Unary::erf, x, Saves::inputs, dx);
}

Tensor softplus(const Tensor& x) {
  return record_unary("softplus", Unary::softplus, x, Saves::inputs,
                      [](const Backward& b) { return b.dy() * sigmoid(b.input(0)); });
}

Tensor gelu(const Tensor& x) {
  const auto dx = [](const Backward& b) { return gelu_gradient(b.input(0), b.dy()); };
  return record_unary("gelu", Unary::gelu, x, Saves::inputs, dx);
}

Tensor silu(const Tensor& x) {
  const auto dx = [](const Backward& b) {
    const Tensor s = sigmoid(b.input(0));
    return b.dy() * s * (1 + b.input(0) * (1 - s));
  };
  return record_unary("silu", Unary::silu, x, Saves::inputs, dx);
}

Tensor sign(const Tensor& x) { return step_function("sign", Unary::sign, x); }
Tensor floor(const Tensor& x) { return step_function("floor", Unary::floor, x); }
Tensor ceil(const Tensor& x) { return step_function("ceil", Unary::ceil, x); }
Tensor round(const Tensor& x) { return step_function("round", Unary::round, x); }

}  // namespace tare
