// When an op converts its inputs. A boolean takes the dtype beside it, and so does a C++ number.
// Floating dtypes mix only in a MixedPrecision scope, or in a gradient check.
#pragma once

#include <algorithm>
#include <cmath>
#include <tare/tensor.hpp>

#include "lib/fail.hpp"

namespace tare {

/// In a check that runs in f64, f32 data that the function holds is read as f64 too.
Tensor as_checked(const Tensor& x);

/// An input of a product: as above, or under mixed precision bf16 if it was f32.
Tensor narrowed(const Tensor& x);

/// Whether their dtypes differ in a way that is allowed here. Both then become `wider_of` them.
bool should_widen(const Tensor& a, const Tensor& b);
inline DType wider_of(const Tensor& a, const Tensor& b) { return std::min(a.dtype(), b.dtype()); }

/// The same, or one of them alone is boolean.
inline bool should_promote(const Tensor& a, const Tensor& b) {
  if (a.dtype() == b.dtype() || !a.defined() || !b.defined()) return false;
  return std::max(a.dtype(), b.dtype()) == DType::boolean || should_widen(a, b);
}

/// A boolean x as 0 and 1: in the dtype beside it, or in f32 if there is no other. Any other x
/// stays.
inline Tensor as_numbers(const Tensor& x, DType beside = DType::boolean) {
  return x.dtype() != DType::boolean ? x : x.to(beside == DType::boolean ? DType::f32 : beside);
}

/// The number as a scalar that `op` can put in place of an element of x. Only 0 and 1 stay boolean.
inline Tensor number_beside(std::string_view op, const Tensor& x, double number) {
  if (x.dtype() == DType::boolean && number != 0 && number != 1) return full({}, number);
  if (!is_floating(x.dtype()) && number != std::floor(number))
    fail("{}: {} is not an integer, as those of {} are; convert them with to()", op, number,
         describe(x.value()));
  return full({}, number, x.dtype());
}

}  // namespace tare
