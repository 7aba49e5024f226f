// Reductions and softmax, with no gradients.
#pragma once

#include <string_view>
#include <tare/array.hpp>

namespace tare::raw {

enum class Reduction { sum, mean, max, min };

/// `shape` with 1 at each of `axes`, or without them. No axes means all.
Shape reduced_shape(std::string_view op, const Shape& shape, const Axes& axes, bool keepdim);

/// Accumulates in f64. Reduced axes stay, with size 1.
Array reduce(std::string_view op, Reduction function, const Array& x, const Axes& axes);

/// The first position of the `max` or `min` (or of a NaN) in each row of a matrix; i64.
Array place_of(Reduction extreme, const Array& rows);

/// Softmax along the last axis, or its logarithm, in the work dtype.
Array softmax(const Array& x, bool logarithm);

}  // namespace tare::raw
