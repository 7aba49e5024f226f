#pragma once

#include <concepts>
#include <string_view>
#include <tare/tensor.hpp>

namespace tare {

/// A sum of products in Einstein's notation: `einsum("bij,bjk->bik", a, b)`.
///
/// Letters name axes, and `...` stands for the others. Letters that the output lacks are summed
/// over; without `->`, it has those that come once, in alphabetical order. A letter that is
/// repeated in an operand takes its diagonal, and an axis of size 1 broadcasts. Several operands
/// must be floating or boolean, and are multiplied in pairs by `matmul`, the smallest result first.
/// Throws if the equation does not fit the operands.
Tensor einsum(std::string_view equation, const Tensors& operands);
template <std::convertible_to<Tensor>... Operands>
Tensor einsum(std::string_view equation, const Operands&... operands) {
  return einsum(equation, Tensors{operands...});
}

}  // namespace tare
