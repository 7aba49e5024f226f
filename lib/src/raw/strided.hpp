#pragma once

#include <tare/array.hpp>

namespace tare::raw {

/// A dense copy of the view of `x` with that shape and those strides, in elements. It is the
/// general case of broadcasting and transposing, and slower than the special ones.
Array copy_strided(const Array& x, const Shape& shape, const Shape& strides);

}  // namespace tare::raw
