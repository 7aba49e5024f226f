// Comparisons and masks. They broadcast. Two tensors must have one dtype, unless one is boolean
// and so takes the other's.
#pragma once

#include <concepts>
#include <tare/tensor.hpp>

namespace tare {

/// Each gives a boolean tensor.
Tensor operator==(const Tensor& a, const Tensor& b);
Tensor operator!=(const Tensor& a, const Tensor& b);
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Tensor& b);

/// The number is rounded to a floating tensor's dtype, and compared as it is with integers.
Tensor operator==(const Tensor& a, double b);
Tensor operator!=(const Tensor& a, double b);
Tensor operator<(const Tensor& a, double b);
Tensor operator<=(const Tensor& a, double b);
Tensor operator>(const Tensor& a, double b);
Tensor operator>=(const Tensor& a, double b);
inline Tensor operator==(double a, const Tensor& b) { return b == a; }
inline Tensor operator!=(double a, const Tensor& b) { return b != a; }
inline Tensor operator<(double a, const Tensor& b) { return b > a; }
inline Tensor operator<=(double a, const Tensor& b) { return b >= a; }
inline Tensor operator>(double a, const Tensor& b) { return b < a; }
inline Tensor operator>=(double a, const Tensor& b) { return b <= a; }

/// And, or, and not in two spellings. They throw unless the tensors are boolean.
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator!(const Tensor& x);
inline Tensor operator~(const Tensor& x) { return !x; }

/// `a` where the boolean `condition` holds, and `b` elsewhere. Only the chosen one gets a gradient.
/// A number takes the dtype of the tensor beside it, and throws if that cannot hold it. Beside a
/// boolean tensor, a number other than 0 and 1 makes the result f32.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, double b);
Tensor where(const Tensor& condition, double a, const Tensor& b);

/// The same for a 64-bit integer, which keeps every digit beside i64.
template <detail::LongInteger T>
Tensor where(const Tensor& condition, const Tensor& a, T b) {
  return detail::with_every_digit(a, b,
                                  [&](const auto& number) { return where(condition, a, number); });
}
template <detail::LongInteger T>
Tensor where(const Tensor& condition, T a, const Tensor& b) {
  return detail::with_every_digit(b, a,
                                  [&](const auto& number) { return where(condition, number, b); });
}

/// The same between two numbers. It is f32, unless both are integers or bools: those give the dtype
/// that `scalar` does, or i64 if their types differ.
Tensor where(const Tensor& condition, double a, double b);
template <std::integral A, std::integral B>
Tensor where(const Tensor& condition, A a, B b) {
  if constexpr (std::same_as<A, B>) return where(condition, scalar(a), scalar(b));
  return where(condition, scalar(+a), scalar(+b));
}

}  // namespace tare
