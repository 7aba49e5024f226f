#pragma once

#include "fused_norm.hpp"

namespace tare {

/// Records the dx, dgamma and dbeta that layer or RMS norm's backward kernel gave, so that their
/// derivatives of every order come from a kernel too. The norm has no activation, and all of its
/// inputs are f32 or all f64.
Tensors record_row_gradients(const FusedNorm& call, const Array& mean, const Array& rstd,
                             const Backward& b, const Tensors& gradients);

}  // namespace tare
