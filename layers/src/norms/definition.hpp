// The mean and variance norms in ordinary ops, which give their higher derivatives.
#pragma once

#include "fused_norm.hpp"

namespace tare {

Tensor norm_definition(const FusedNorm& call, const NormOperands& in);

Tensor activate(const Tensor& z, const Activation& activation);

/// Whether each of `positions` is within its sample's length: [N, 1, positions] or [N, positions,
/// 1].
Tensor within_lengths(const Tensor& lengths, Index positions, Layout layout);

}  // namespace tare
