#pragma once

#include "loop_nest.hpp"

namespace tare::simd {
inline namespace TARE_THIS_ISA {

/// Calls `body(starts)` with the address of each operand's row.
template <int operands, class Body>
[[gnu::always_inline]] inline void for_each_row(const raw::Block& given, const Body& body) {
  const raw::Block block = given;  // a copy that stores cannot alias
  for (Index plane = 0; plane < block.planes.size; ++plane) {
    std::byte* starts[operands];
    for (int i = 0; i < operands; ++i) starts[i] = block.data[i] + plane * block.planes.strides[i];
    for (Index row = block.rows.size; row > 0; --row) {
      body(starts);
      for (int i = 0; i < operands; ++i) starts[i] += block.rows.strides[i];
    }
  }
}

}  // namespace TARE_THIS_ISA
}  // namespace tare::simd
