#pragma once

#include <tare/array.hpp>

namespace tare::raw {

/// The i64 positions along `axis` of the first `count` elements in sorted order. NaN is the
/// largest, and equal elements keep their order. `count` is from 0 to the size of the axis.
Array argsort(const Array& x, int axis, Index count, bool descending);

}  // namespace tare::raw
