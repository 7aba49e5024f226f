// Picking by integer indices, which count from 0. One that is out of range throws.
#pragma once

#include <tare/tensor.hpp>

namespace tare {

/// The result has the shape of `indices`, which has x's rank and is no larger outside `axis`.
/// Along axis 1 of a matrix, y[i, j] = x[i, indices[i, j]].
Tensor gather(const Tensor& x, int axis, const Tensor& indices);

/// Whole slices of x: `axis` is replaced by the axes of `indices`.
Tensor index_select(const Tensor& x, int axis, const Tensor& indices);

/// The rows of weight [count, width], as [..., width] for indices [...].
Tensor embedding(const Tensor& indices, const Tensor& weight);

/// [...] to [..., classes], with 1 at each index.
Tensor one_hot(const Tensor& indices, Index classes, DType dtype = DType::f32);

}  // namespace tare
