// Matrix products, with no gradients.
#pragma once

#include <tare/array.hpp>

namespace tare::raw {

/// op(a) op(b) over the last two axes, where op transposes if asked; other axes broadcast. `bias`,
/// which must have the dtype and the length of a row of the result, is added before it is rounded.
Array matmul(const Array& a, const Array& b, bool transpose_a = false, bool transpose_b = false,
             const Array& bias = {});

/// total += aᵀ b, for matrices in f32 or f64.
void add_transposed_product(Array& total, const Array& a, const Array& b);

}  // namespace tare::raw
