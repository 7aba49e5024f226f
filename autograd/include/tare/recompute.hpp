// Gradient checkpointing: a tape keeps a function in place of its intermediate values, and runs it
// again in the backward pass.
#pragma once

#include <functional>
#include <tare/derivatives.hpp>
#include <tare/tensor.hpp>

namespace tare {

/// `function(x)`, of which the live tapes keep only the inputs, the results and a copy of the
/// function. Gradients of any order reach x, and the parameters and tensors that the function
/// captures. What it captures by reference must stay alive and unchanged until the backward pass.
///
/// The second run has the first's random numbers and `MixedPrecision`, and its updates of running
/// statistics are undone. `gradient` throws if it reads other tensors or gives other results, or
/// if y uses a tensor that left the function other than as a result. With no tape, or under one
/// that traces or detects NaN, this is a plain call.
Tensor recompute(TensorFunction function, const Tensor& x);
Tensors recompute(std::function<Tensors(const Tensors&)> function, const Tensors& inputs);

/// How `recompute_steps` divides a loop.
struct RecomputeOptions {
  Index segment = 0;  ///< The steps in each `recompute`. With 0, the square root of their count.
};

/// The state after `state = step(state, i)` for i from 0 to `count - 1`, with each segment of the
/// steps under `recompute`. So memory grows as the square root of the count, and each step runs
/// twice. Throws if the count or the segment is negative.
Tensor recompute_steps(std::function<Tensor(const Tensor&, Index)> step, const Tensor& state,
                       Index count, const RecomputeOptions& options = {});
Tensors recompute_steps(std::function<Tensors(const Tensors&, Index)> step, Tensors state,
                        Index count, const RecomputeOptions& options = {});

}  // namespace tare
