// Comparisons and masks. They broadcast. Two tensors must have one dtype, unless one is boolean
// and so takes the other's.
#pragma once

#include <concepts>
#include <tare/tensor.hpp>
#include <type_traits>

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

/// And, or and not. They throw unless the tensors are boolean.
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator!(const Tensor& x);

/// `a` where the boolean `condition` holds, and `b` elsewhere. Only the chosen one gets a gradient.
/// A number takes the dtype of the tensor beside it, and throws if that cannot hold it. Beside a
/// boolean tensor, a number other than 0 and 1 makes the result f32.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, double b);
Tensor where(const Tensor& condition, double a, const Tensor& b);

/// The same between two numbers. It is f32, unless both are integers or bools: those give the dtype
/// that `scalar` does.
Tensor where(const Tensor& condition, double a, double b);
template <std::integral A, std::integral B>
Tensor where(const Tensor& condition, A a, B b) {
  using Common = std::common_type_t<A, B>;
  return where(condition, scalar<Common>(a), scalar<Common>(b));
}

}  // namespace tare
