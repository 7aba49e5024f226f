#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

namespace tare::raw {

/// y[i] = origin + step * (first + i), for i below `count`. The first computes in f64.
void count_in_floats(double origin, double step, Index first, Index count, DType, void* y);
void count_in_integers(Index origin, Index step, Index first, Index count, Index* y);

}  // namespace tare::raw
