#include <tare/mixed_precision.hpp>

#include "autograd/casting.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

thread_local bool is_on = false;

}  // namespace

MixedPrecision::MixedPrecision(DType dtype) : was_on_{is_on} {
  if (dtype != DType::bf16 && dtype != DType::f32)
    fail("MixedPrecision: the dtype is bf16, or f32 for none, not {}", dtype);
  is_on = dtype == DType::bf16;
}

MixedPrecision::~MixedPrecision() { is_on = was_on_; }

Tensor narrowed(const Tensor& x) {
  return is_on && x.defined() && x.dtype() == DType::f32 ? x.to(DType::bf16) : x;
}

bool should_widen(const Tensor& a, const Tensor& b) {
  const auto are = [&](DType first, DType second) {
    return a.dtype() == first && b.dtype() == second;
  };
  return is_on && a.defined() && b.defined() &&
         (are(DType::f32, DType::bf16) || are(DType::bf16, DType::f32));
}

}  // namespace tare
