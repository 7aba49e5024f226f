#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

#include "lib/reductions.hpp"

namespace tare::raw {

struct ReduceLoops {
  /// One result for each of `rows` contiguous rows.
  void (*rows)(Reduction, DType, const void* x, Index rows, Index length, double* results);
  /// One result for each of `length` columns, down rows that are `stride` apart.
  void (*columns)(Reduction, DType, const void* x, Index rows, Index length, Index stride,
                  double* results);
};

}  // namespace tare::raw
