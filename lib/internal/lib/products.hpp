// Matrix products, with no gradients.
#pragma once

#include <tare/array.hpp>

namespace tare::raw {

/// op(a) op(b) over the last two axes, where op transposes if asked; other axes broadcast.
Array matmul(const Array& a, const Array& b, bool transpose_a = false, bool transpose_b = false);

}  // namespace tare::raw
