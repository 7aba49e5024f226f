#include <cmath>
#include <limits>
#include <numbers>
#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>

#include "autograd/rules.hpp"
#include "autograd/trace.hpp"
#include "lib/elementwise.hpp"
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

// An op whose rule takes several steps, `dx(dy, x)`.
template <class Derivative>
Tensor record_by_input(std::string_view op, Unary function, const Tensor& x, Derivative dx) {
  const auto rule = [dx](const Backward& b) { return in_work_dtype(dx, b.dy(), b.input(0)); };
  return record_unary(op, function, x, Saves::inputs, rule);
}

// The same for `dx(dy, y)`. Near 1, a y of 16 bits has lost its slope, so it is computed again.
template <class Derivative>
Tensor record_by_output(std::string_view op, Unary function, const Tensor& x,
                        Tensor (*again)(const Tensor&), Derivative dx) {
  if (x.dtype() != work_dtype(x.dtype()))
    return record_by_input(
        op, function, x, [=](const Tensor& dy, const Tensor& wide) { return dx(dy, again(wide)); });
  return record_unary(op, function, x, Saves::output,
                      [dx](const Backward& b) { return dx(b.dy(), b.output()); });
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

// An activation whose first derivative has a loop of its own, where ordinary ops would take up to
// ten passes.
struct FusedSlope {
  const char* op;
  raw::Binary loop;
  Tensor (*second_derivative)(const Tensor& x);

  Tensor times(const Tensor& x, const Tensor& dy) const {
    const auto rule = [self = *this](const Backward& b) {
      // Beyond 1000 the second derivative is 0, and its factors may be infinite.
      const auto dx = [&](const Tensor& at, const Tensor& first, const Tensor& second) {
        return first * second * self.second_derivative(clamp(at, -1000, 1000));
      };
      return wanted(
          b, [&] { return in_work_dtype(dx, b.input(0), b.dy(), b.input(1)); },
          [&] { return self.times(b.input(0), b.dy()); });
    };
    return record(op, raw::binary(op, loop, x.value(), dy.value()), {x, dy}, rule,
                  {.saves = Saves::inputs});
  }

  Tensor operator()(const Backward& b) const { return times(b.input(0), b.dy()); }
};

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
  return record_by_input("square", Unary::square, x,
                         [](const Tensor& dy, const Tensor& at) { return dy * (2 * at); });
}

Tensor sqrt(const Tensor& x) {
  const auto dx = [](const Backward& b) { return b.dy() / (2 * b.output()); };
  return record_unary("sqrt", Unary::sqrt, x, Saves::output, dx);
}

Tensor pow(const Tensor& x, double exponent) {
  const auto scaled = [exponent](const Tensor& dy, const Tensor& at) {
    return dy * (exponent * pow(at, exponent - 1));
  };
  const auto dx = [=](const Backward& b) {
    return exponent == 0 ? Tensor{} : in_work_dtype(scaled, b.dy(), b.input(0));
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
  const auto dx = [](const Tensor& dy, const Tensor& y) { return dy * (1 - square(y)); };
  return record_by_output("tanh", Unary::tanh, x, tanh, dx);
}

Tensor sigmoid(const Tensor& x) {
  const auto dx = [](const Tensor& dy, const Tensor& y) { return dy * (y * (1 - y)); };
  return record_by_output("sigmoid", Unary::sigmoid, x, sigmoid, dx);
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
  return in_work_dtype([](const Tensor& wide) { return 1 / sqrt(wide); }, x);
}

Tensor expm1(const Tensor& x) {
  const auto dx = [](const Tensor& dy, const Tensor& at) { return dy * exp(at); };
  return record_by_input("expm1", Unary::expm1, x, dx);
}

Tensor log1p(const Tensor& x) {
  const auto dx = [](const Tensor& dy, const Tensor& at) { return dy / (1 + at); };
  return record_by_input("log1p", Unary::log1p, x, dx);
}

Tensor sin(const Tensor& x) {
  const auto dx = [](const Tensor& dy, const Tensor& at) { return dy * cos(at); };
  return record_by_input("sin", Unary::sin, x, dx);
}

Tensor cos(const Tensor& x) {
  const auto dx = [](const Tensor& dy, const Tensor& at) { return -dy * sin(at); };
  return record_by_input("cos", Unary::cos, x, dx);
}

Tensor erf(const Tensor& x) {
  const auto dx = [](const Tensor& dy, const Tensor& at) {
    return dy * (2 * std::numbers::inv_sqrtpi * exp(-square(at)));
  };
  return record_by_input("erf", Unary::erf, x, dx);
}

Tensor softplus(const Tensor& x) {
  const auto dx = [](const Tensor& dy, const Tensor& at) { return dy * sigmoid(at); };
  return record_by_input("softplus", Unary::softplus, x, dx);
}

Tensor gelu(const Tensor& x) {
  const auto second = [](const Tensor& at) {
    const Tensor x2 = square(at);
    return std::numbers::inv_sqrtpi / std::numbers::sqrt2 * exp(-0.5 * x2) * (2 - x2);
  };
  return record_unary("gelu", Unary::gelu, x, Saves::inputs,
                      FusedSlope{"gelu_backward", raw::Binary::gelu_gradient, second});
}

Tensor silu(const Tensor& x) {
  const auto second = [](const Tensor& at) {
    return sigmoid(at) * sigmoid(-at) * (2 - at * tanh(at / 2));
  };
  return record_unary("silu", Unary::silu, x, Saves::inputs,
                      FusedSlope{"silu_backward", raw::Binary::silu_gradient, second});
}

Tensor sign(const Tensor& x) { return step_function("sign", Unary::sign, x); }
Tensor floor(const Tensor& x) { return step_function("floor", Unary::floor, x); }
Tensor ceil(const Tensor& x) { return step_function("ceil", Unary::ceil, x); }
Tensor round(const Tensor& x) { return step_function("round", Unary::round, x); }

}  // namespace tare
