// Signs, powers, bounds and steps.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

namespace tare::functions {

using Text = std::string_view;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

struct Neg {
  static constexpr Text name = "neg", call = "-A", derivative = "-1";
  template <class V>
  static V value(V x) {
    return -x;
  }
  static std::int64_t of_integer(std::int64_t x) { return -static_cast<std::uint64_t>(x); }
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
  static std::int64_t of_integer(std::int64_t x) { return x < 0 ? Neg::of_integer(x) : x; }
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
  static std::int64_t of_integer(std::int64_t x) { return static_cast<std::uint64_t>(x) * x; }
};

struct Reciprocal {
  static constexpr Text name = "reciprocal", derivative = "-Y^2";
  static constexpr bool reads_output = true;
  template <class V>
  static V value(V x) {
    return 1 / x;
  }
  template <class V>
  static V gradient(V dy, V y) {
    return -dy * y * y;
  }
  template <class T>
  static T curvature(const T& y) {
    return -2 * y;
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
  static std::int64_t of_integer(std::int64_t x) { return x > 0 ? 1 : x < 0 ? -1 : 0; }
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

}  // namespace tare::functions
