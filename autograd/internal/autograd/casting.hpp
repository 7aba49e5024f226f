// What ops ask of a MixedPrecision scope. Outside one, nothing is cast.
#pragma once

#include <tare/tensor.hpp>

namespace tare {

/// An input of a product: bf16 if it was f32.
Tensor narrowed(const Tensor& x);

/// Whether one is bf16 and the other f32, so that both should be f32.
bool should_widen(const Tensor& a, const Tensor& b);

}  // namespace tare
