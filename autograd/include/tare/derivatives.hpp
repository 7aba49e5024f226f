// Whole derivatives of a function of one tensor. A live tape can differentiate each of them again.
// Where the function does not depend on x they are zero.
#pragma once

#include <functional>
#include <tare/tensor.hpp>

namespace tare {

/// A function from one tensor to one.
using TensorFunction = std::function<Tensor(const Tensor&)>;

/// Every first derivative: y's axes, then x's. It calls the function once, and takes one
/// backward pass for each element of y; or for each element of x, if that is estimated to cost less
/// and the backward rules can be differentiated, as for `jvp`.
Tensor jacobian(const TensorFunction& function, const Tensor& x);

/// Every second derivative of a one-element result: x's axes, twice.
Tensor hessian(const TensorFunction& function, const Tensor& x);

/// The Jacobian times `v`, which has x's shape and dtype: how y moves as x moves along v.
Tensor jvp(const TensorFunction& function, const Tensor& x, const Tensor& v);

/// The Hessian of a one-element result times `v`, without forming it.
Tensor hvp(const TensorFunction& function, const Tensor& x, const Tensor& v);

}  // namespace tare
