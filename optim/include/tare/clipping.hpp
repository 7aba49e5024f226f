#pragma once

#include <tare/gradients.hpp>

namespace tare {

/// Scales all the gradients down, if needed, so that their joint Euclidean norm is at most `limit`,
/// and returns the norm that they had. If that is not finite they are left for the optimizer to
/// refuse. Throws if `limit` is negative.
double clip_grad_norm(Gradients& gradients, double limit);

/// Clamps each finite element to [-limit, limit]. Throws likewise.
void clip_grad_value(Gradients& gradients, double limit);

/// False if an optimizer would refuse them for a NaN or an infinity.
bool all_finite(const Gradients& gradients);

}  // namespace tare
