// What the ONNX importer shares with the indexing ops and einsum.
#pragma once

#include <string_view>
#include <tare/tensor.hpp>

namespace tare {

/// Integer indices as i64, with `size` added to the negative ones. Throws if one is out of range.
Tensor wrapped_indices(std::string_view op, const Tensor& indices, Index size);

/// `einsum`, which throws before it makes a product of more than `limit` elements.
Tensor einsum_within(Index limit, std::string_view equation, const Tensors& operands);

}  // namespace tare
