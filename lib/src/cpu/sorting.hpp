#pragma once

#include <tare/dtype.hpp>

#include "lines.hpp"

namespace tare::raw {

/// For lines `begin` to `end - 1` of x, the positions of the first `count` elements in sorted
/// order, as [outer, count, inner]. NaN is the largest, and equal elements keep their order.
/// `count` is from 1 to the lines' length.
void sorted_positions(const Lines&, Index begin, Index end, Index count, bool descending, DType,
                      const void* x, Index* positions);

}  // namespace tare::raw
