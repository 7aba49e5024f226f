#pragma once

#include <tare/dtype.hpp>

#include "lines.hpp"

namespace tare::raw {

/// y = the sums of x so far along lines `begin` to `end - 1`. The dtype is floating or i64, and no
/// size of the lines is 0.
void running_sums(const Lines&, Index begin, Index end, bool backwards, DType, const void* x,
                  void* y);

/// In those rows of f32 or f64, y = the running product before each element times that after it.
void multiply_others(Index begin, Index end, Index length, DType, const void* x, void* y);

}  // namespace tare::raw
