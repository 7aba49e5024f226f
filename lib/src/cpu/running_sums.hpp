#pragma once

#include <tare/dtype.hpp>

#include "lines.hpp"

namespace tare::raw {

/// y = the sums of x so far along lines `begin` to `end - 1`. The dtype is floating or i64, and no
/// size of the lines is 0.
void running_sums(const Lines&, Index begin, Index end, bool backwards, DType, const void* x,
                  void* y);

}  // namespace tare::raw
