// Element-wise maths, with no gradients.
#pragma once

#include <string_view>
#include <tare/array.hpp>

#include "lib/maths.hpp"

namespace tare::raw {

Array unary(std::string_view op, Unary function, const Array& x, const Constants& constants = {});

/// Broadcasts as NumPy does.
Array binary(std::string_view op, Binary function, const Array& a, const Array& b,
             const Constants& constants = {});

/// Adds, subtracts or multiplies i64, wrapping around.
Array integer_arithmetic(std::string_view op, Binary function, const Array& a, const Array& b);

/// These two take any dtype, and broadcast.
Array compare(std::string_view op, Comparison comparison, const Array& a, const Array& b);
Array where(const Array& condition, const Array& a, const Array& b);

}  // namespace tare::raw
