// An array as a stack of matrices in its last two axes.
#pragma once

#include <algorithm>
#include <span>
#include <tare/shape.hpp>

namespace tare::raw {

inline Shape leading_axes(const Shape& shape) {
  return std::span{shape.begin(), shape.begin() + std::max(shape.rank() - 2, 0)};
}

inline Shape with_matrix_axes(Shape shape, Index rows, Index columns) {
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

/// The matrix of a stack with leading axes `own` that serves matrix i of `batch`. Along an axis
/// that is shorter than the batch's, each serves an equal run, which includes broadcasting.
inline Index matrix_for(Index i, const Shape& batch, const Shape& own) {
  Index matrix = 0;
  Index stride = 1;
  for (int axis = -1; axis >= -own.rank(); --axis) {
    matrix += i % batch[axis] / (batch[axis] / own[axis]) * stride;
    i /= batch[axis];
    stride *= own[axis];
  }
  return matrix;
}

}  // namespace tare::raw
