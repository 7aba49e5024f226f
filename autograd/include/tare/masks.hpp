// Finding elements, and keeping some of them.
#pragma once

#include <tare/tensor.hpp>

namespace tare {

/// Booleans that say where x is NaN, where it is infinite, and where it is neither.
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

/// The indices of the elements other than 0, in row-major order, as i64 [count, rank].
Tensor nonzero(const Tensor& x);

/// The elements of x where the boolean mask is true, along one axis. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// The lower and the upper triangle of each matrix in the last two axes, with zeros elsewhere. The
/// last diagonal that is kept lies `offset` places above the main one.
Tensor tril(const Tensor& x, Index offset = 0);
Tensor triu(const Tensor& x, Index offset = 0);

}  // namespace tare
