// Exponentials, logarithms and the special functions.
#pragma once

#include <numbers>

#include "lib/functions/algebraic.hpp"

namespace tare::functions {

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

struct Log2 {
  static constexpr Text name = "log2", derivative = "1 / (A * log(2))";
  template <class V>
  static V value(V x) {
    return log2(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * std::numbers::log2e / x;
  }
  template <class T>
  static T curvature(const T& x) {
    return -std::numbers::log2e / square(x);
  }
};

struct Log10 {
  static constexpr Text name = "log10", derivative = "1 / (A * log(10))";
  template <class V>
  static V value(V x) {
    return log10(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * std::numbers::log10e / x;
  }
  template <class T>
  static T curvature(const T& x) {
    return -std::numbers::log10e / square(x);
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

struct Lgamma {
  static constexpr Text name = "lgamma", derivative = "digamma(A)";
  template <class V>
  static V value(V x) {
    return lgamma(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * digamma(x);
  }
  template <class T>
  static T curvature(const T& x) {
    return polygamma(1, x);
  }
};

struct Digamma {
  static constexpr Text name = "digamma", derivative = "polygamma(1, A)";
  template <class V>
  static V value(V x) {
    return digamma(x);
  }
  template <class V>
  static V gradient(V dy, V x) {
    return dy * polygamma(1, x);
  }
  template <class T>
  static T curvature(const T& x) {
    return polygamma(2, x);
  }
};

struct Polygamma {
  static constexpr Text name = "polygamma", derivative = "polygamma(P + 1, A)";
  static constexpr Text call = "polygamma(P, A)";
  double n;  // 1 or more
  template <class V>
  V value(V x) const {
    return polygamma(static_cast<int>(n), x);
  }
  template <class V>
  V gradient(V dy, V x) const {
    return dy * polygamma(static_cast<int>(n) + 1, x);
  }
  template <class T>
  T curvature(const T& x) const {
    return polygamma(static_cast<int>(n) + 2, x);
  }
};

}  // namespace tare::functions
