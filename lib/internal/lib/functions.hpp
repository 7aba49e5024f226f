// The element-wise functions, one functor each. It gives the op its loops, its rule and its
// notation. The members of a function of x are:
//
//   name        what the tape and the catalogue call it
//   value       y from x, on vectors (`Pack`, in lib/src/cpu/pack.hpp)
//   gradient    dx from dy and from x, or from y if the functor `reads_output`; none for a step
//   curvature   the derivative of dx / dy by that same argument, on Tensors; none if it is 0
//   derivative  dy/dx as `tare trace` prints it, with A for x, Y for y and P for the parameter
//   call        how it prints the call, unless that is name(A)
#pragma once

#include <limits>
#include <numbers>
#include <string_view>
#include <tuple>

namespace tare::functions {

using Text = std::string_view;

struct Neg {
  static constexpr Text name = "neg", call = "-A", derivative = "-1";
  template <class V>
  static V value(V x) {
    return -x;
  }
};

struct Abs {
  static constexpr Text name = "abs", derivative = "sign(A)";
  template <class V>
  static V value(V x) {
    return abs(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * choose(x > 0, 1, choose(x < 0, -1, x));
  }
};

struct Square {
  static constexpr Text name = "square", call = "A^2", derivative = "2 * A";
  template <class V>
  static V value(V x) {
    return x * x;
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * (2 * x);
  }
  template <class T>
  static double curvature(const T& /*x*/) {
    return 2;
  }
};

struct Sqrt {
  static constexpr Text name = "sqrt", derivative = "1 / (2 * Y)";
  static constexpr bool reads_output = true;
  template <class V>
  static V value(V x) {
    return sqrt(x);
  }
  template <class V>
  static V gradient(V dy, V y) {
    return dy / (2 * y);
  }
  template <class T>
  static T curvature(const T& y) {
    return -0.5 / square(y);
  }
};

struct Pow {
  static constexpr Text name = "pow", call = "A^P", derivative = "P * A^(P - 1)";
  double exponent;

  template <class V>
  static V power(V x, double p) {
    if (p == 1) return x;
    if (p == 2) return x * x;
    if (p == 3) return x * x * x;
    if (p == 4) return (x * x) * (x * x);
    if (p == -1) return 1 / x;
    if (p == -2) return 1 / x / x;
    if (p != 0.5 && p != -0.5) return pow(x, p);
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const V root = choose(x == -infinity, infinity, sqrt(x + 0));  // as C's pow, also at -0
    return p > 0 ? root : 1 / root;
  }
  template <class V>
  V value(V x) const {
    return power(x, exponent);
  }
  template <class V>
  V gradient(V dy, V x) const {
    return exponent == 0 ? 0 : exponent == 1 ? dy : dy * (exponent * power(x, exponent - 1));
  }
  template <class T>
  T curvature(const T& x) const {
    const double factor = exponent * (exponent - 1);
    return factor * pow(x, factor == 0 ? 0 : exponent - 2);
  }
};

struct Exp {
  static constexpr Text name = "exp", derivative = "Y";
  static constexpr bool reads_output = true;
  template <class V>
  static V value(V x) {
    return exp(x);
  }
  template <class V>
  static V gradient(V dy, V y) {
    return dy * y;
  }
  template <class T>
  static double curvature(const T& /*y*/) {
    return 1;
  }
};

struct Expm1 {
  static constexpr Text name = "expm1", derivative = "exp(A)";
  template <class V>
  static V value(V x) {
    return expm1(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * exp(x);
  }
  template <class T>
  static T curvature(const T& x) {
    return exp(x);
  }
};

struct Log {
  static constexpr Text name = "log", derivative = "1 / A";
  template <class V>
  static V value(V x) {
    return log(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy / x;
  }
  template <class T>
  static T curvature(const T& x) {
    return -1 / square(x);
  }
};

struct Log1p {
  static constexpr Text name = "log1p", derivative = "1 / (1 + A)";
  template <class V>
  static V value(V x) {
    return log1p(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy / (1 + x);
  }
  template <class T>
  static T curvature(const T& x) {
    return -1 / square(1 + x);
  }
};

struct Sin {
  static constexpr Text name = "sin", derivative = "cos(A)";
  template <class V>
  static V value(V x) {
    return sin(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * cos(x);
  }
  template <class T>
  static T curvature(const T& x) {
    return -sin(x);
  }
};

struct Cos {
  static constexpr Text name = "cos", derivative = "-sin(A)";
  template <class V>
  static V value(V x) {
    return cos(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return -dy * sin(x);
  }
  template <class T>
  static T curvature(const T& x) {
    return -cos(x);
  }
};

struct Erf {
  static constexpr Text name = "erf", derivative = "2 / sqrt(pi) * exp(-A^2)";
  static constexpr double peak = 2 * std::numbers::inv_sqrtpi;
  template <class V>
  static V value(V x) {
    return erf(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * times_exp(peak, -x * x);
  }
  template <class T>
  static T curvature(const T& x) {
    return -2 * peak * x * exp(-square(x));
  }
};

struct Tanh {
  static constexpr Text name = "tanh", derivative = "1 - Y^2";
  static constexpr bool reads_output = true;
  template <class V>
  static V value(V x) {
    return tanh(x);
  }
  template <class V>
  static V gradient(V dy, V y) {
    return dy * fma(-y, y, 1);
  }
  template <class T>
  static T curvature(const T& y) {
    return -2 * y;
  }
};

struct Sigmoid {
  static constexpr Text name = "sigmoid", derivative = "Y * (1 - Y)";
  static constexpr bool reads_output = true;
  template <class V>
  static V value(V x) {
    return unless(
        abs(x) > 80, [=] { return choose(x < 0, exp(x), 1); }, 1 / (1 + near_exp(-x)));
  }
  template <class V>
  static V gradient(V dy, V y) {
    return dy * (y * (1 - y));
  }
  template <class T>
  static T curvature(const T& y) {
    return 1 - 2 * y;
  }
};

struct Softplus {
  static constexpr Text name = "softplus", derivative = "sigmoid(A)";
  template <class V>
  static V value(V x) {
    return zero_if(x < 0, x) + log1p(exp(-abs(x)));
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * Sigmoid::value(x);
  }
  template <class T>
  static T curvature(const T& x) {
    return sigmoid(x) * sigmoid(-x);
  }
};

// Beyond it the curvatures below are 0, and their factors may be infinite.
inline constexpr double far_out = 1000;

struct Silu {
  static constexpr Text name = "silu", derivative = "Y + sigmoid(A) * (1 - Y)";
  template <class V>
  static V value(V x) {
    const auto far = [=] { return choose(x < 0, times_exp(x, x), x); };
    return unless(abs(x) > 80, far, x / (1 + near_exp(-x)));
  }
  template <class V>
  static V gradient(V dy, V x) {
    const auto far = [=] { return choose(x < 0, times_exp(1 + x, x), 1); };
    const V odds = near_exp(-x);
    const V sigmoid = 1 / (1 + odds);
    return dy * unless(abs(x) > 80, far, sigmoid * fma(x, odds * sigmoid, 1));
  }
  template <class T>
  static T curvature(const T& given) {
    const auto x = clamp(given, -far_out, far_out);
    return sigmoid(x) * sigmoid(-x) * (2 - x * tanh(x / 2));
  }
};

// Both tails come from Φ(-|x|), since 1 + erf would cancel on the left.
struct Gelu {
  static constexpr Text name = "gelu";
  static constexpr Text derivative =
      "(1 + erf(A / sqrt(2))) / 2 + A * exp(-A^2 / 2) / sqrt(2 * pi)";
  static constexpr double peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  template <class V>
  static V times_bell(V factor, V x) {
    const V power = -0.5 * x * x;
    return unless(
        power < -80, [=] { return times_exp(factor, power); }, factor * near_exp(power));
  }
  template <class V>
  static V value(V x) {
    return zero_if(x < 0, x) - times_bell(abs(x) * normal_tail_ratio(abs(x)), x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    const V left = times_bell(fma(abs(x), -peak, normal_tail_ratio(abs(x))), x);
    return dy * choose(x < 0, left, 1 - left);
  }
  template <class T>
  static T curvature(const T& x) {
    const auto x2 = square(clamp(x, -far_out, far_out));
    return peak * exp(-0.5 * x2) * (2 - x2);
  }
};

// (1 + tanh(z / 2)) / 2 is sigmoid(z), which does not cancel on the left.
struct GeluTanh {
  static constexpr Text name = "gelu_tanh";
  static constexpr Text derivative =
      "Y / A + Y * (1 - Y / A) * sqrt(8 / pi) * (1 + 0.134145 * A^2)";
  static constexpr double linear = 4 * Gelu::peak, cubic = 0.044715 * linear;  // terms of z
  template <class V>
  static V value(V x) {
    const V z = x * fma(x * x, cubic, linear);
    const auto far = [=] { return choose(x < 0, times_exp(x, z), x); };
    return unless(abs(z) > 80, far, x / (1 + near_exp(-z)));
  }
  template <class V>
  static V gradient(V dy, V x) {
    const V z = x * fma(x * x, cubic, linear);
    const V growth = x * fma(x * x, 3 * cubic, linear);  // x dz/dx
    const auto far = [=] { return choose(x < 0, times_exp(1 + growth, z), 1); };
    const V odds = near_exp(-z);
    const V sigmoid = 1 / (1 + odds);
    return dy * unless(abs(z) > 80, far, sigmoid * fma(growth, odds * sigmoid, 1));
  }
  template <class T>
  static T curvature(const T& given) {
    const auto x = clamp(given, -far_out, far_out);
    const auto bend = cubic * square(x);
    const auto z = x * (linear + bend);
    return sigmoid(z) * sigmoid(-z) *
           (2 * linear + 12 * bend - x * square(linear + 3 * bend) * tanh(z / 2));
  }
};

struct Relu {
  static constexpr Text name = "relu", derivative = "(1 if A > 0 else 0)";
  static constexpr bool reads_output = true;
  template <class V>
  static V value(V x) {
    return zero_if(x < 0, x);
  }
  template <class V>
  static V gradient(V dy, V y) {
    return zero_if(y <= 0, dy);
  }
};

struct LeakyRelu {
  static constexpr Text name = "leaky_relu", derivative = "(1 if A > 0 else P)";
  double slope;
  template <class V>
  V value(V x) const {
    return choose(x > 0, x, x * slope);
  }
  template <class V>
  V gradient(V dy, V x) const {
    return choose(x <= 0, slope == 0 ? 0 : dy * slope, dy);
  }
};

struct Clamp {
  static constexpr Text name = "clamp";
  double low;
  double high;
  template <class V>
  V value(V x) const {
    return choose(x < low, low, choose(x > high, high, x));
  }
  template <class V>
  V gradient(V dy, V x) const {
    return choose(value(x) == x, dy, 0);
  }
};

struct Sign {
  static constexpr Text name = "sign";
  template <class V>
  static V value(V x) {
    return choose(x > 0, 1, choose(x < 0, -1, x));
  }
};

struct Round {
  static constexpr Text name = "round";
  template <class V>
  static V value(V x) {
    return round(x);
  }
};

struct Floor {
  static constexpr Text name = "floor";
  template <class V>
  static V value(V x) {
    return choose(round(x) > x, round(x) - 1, round(x));
  }
};

struct Ceil {
  static constexpr Text name = "ceil";
  template <class V>
  static V value(V x) {
    return -Floor::value(-x);
  }
};

using OfOne =
    std::tuple<Neg, Abs, Square, Sqrt, Pow, Exp, Expm1, Log, Log1p, Sin, Cos, Erf, Tanh, Sigmoid,
               Softplus, Silu, Gelu, GeluTanh, Relu, LeakyRelu, Clamp, Sign, Round, Floor, Ceil>;

// Functions of A and B. They broadcast, so their rules are ordinary ops that sum.

struct Add {
  static constexpr Text name = "add", call = "A + B", derivative = "1", by_second = "1";
  template <class V>
  static V value(V a, V b) {
    return a + b;
  }
};

struct Sub {
  static constexpr Text name = "sub", call = "A - B", derivative = "1", by_second = "-1";
  template <class V>
  static V value(V a, V b) {
    return a - b;
  }
};

struct Mul {
  static constexpr Text name = "mul", call = "A * B", derivative = "B", by_second = "A";
  template <class V>
  static V value(V a, V b) {
    return a * b;
  }
};

struct Div {
  static constexpr Text name = "div", call = "A / B", derivative = "1 / B", by_second = "-Y / B";
  template <class V>
  static V value(V a, V b) {
    return a / b;
  }
};

struct PowTensor {
  static constexpr Text name = "pow_tensor", call = "A^B";
  static constexpr Text derivative = "B * A^(B - 1)", by_second = "Y * log(A)";
  template <class V>
  static V value(V a, V b) {
    return pow(a, b);
  }
};

struct Minimum {
  static constexpr Text name = "minimum", derivative = "(1 if A < B, 1/2 if equal, else 0)";
  static constexpr Text by_second = "(1 if B < A, 1/2 if equal, else 0)";
  template <class V>
  static V value(V a, V b) {
    return nan_or(b, choose(b < a, b, a));
  }
};

struct Maximum {
  static constexpr Text name = "maximum", derivative = "(1 if A > B, 1/2 if equal, else 0)";
  static constexpr Text by_second = "(1 if B > A, 1/2 if equal, else 0)";
  template <class V>
  static V value(V a, V b) {
    return nan_or(b, choose(b > a, b, a));
  }
};

using OfTwo = std::tuple<Add, Sub, Mul, Div, PowTensor, Minimum, Maximum>;

/// The same by position.
enum class Binary { add, sub, mul, div, pow, minimum, maximum };

enum class Comparison { equal, not_equal, less, less_equal };

// What a functor has.

template <class F>
concept HasGradient = requires(const F f) {
  f.gradient(0.0, 0.0);
};

template <class F>
concept HasCurvature = requires(const F f) {
  f.curvature(0.0);
};

template <class F>
concept ReadsOutput = F::reads_output;

/// A y of 16 bits has lost too much of a curve's slope, so that is found from x.
template <class F>
constexpr bool gradient_reads_output(std::size_t element_size) {
  return ReadsOutput<F> && (element_size > 2 || !HasCurvature<F>);
}

/// Its position in `OfOne`.
template <class F, std::size_t i = 0>
constexpr std::size_t position_of() {
  if constexpr (std::is_same_v<F, std::tuple_element_t<i, OfOne>>) {
    return i;
  } else {
    return position_of<F, i + 1>();
  }
}

}  // namespace tare::functions
