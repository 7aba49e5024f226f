// Functions of A and B. They broadcast, so their rules are ordinary ops that sum.
#pragma once

#include "lib/functions/algebraic.hpp"

namespace tare::functions {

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

struct Atan2 {
  static constexpr Text name = "atan2", derivative = "B / (A^2 + B^2)";
  static constexpr Text by_second = "-A / (A^2 + B^2)";
  template <class V>
  static V value(V a, V b) {
    return atan2(a, b);
  }
};

struct Atan2Slope {
  static constexpr Text name = "atan2_backward";
  template <class V>
  static V value(V a, V b) {
    return atan2_slope(a, b);
  }
};

}  // namespace tare::functions
