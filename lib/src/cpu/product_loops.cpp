// Matrix products on operands that are already in cache, where a library's packing costs more than
// it saves.
#include "product_loops.hpp"
#include "lib/lanes.hpp"
#include "panel.hpp"

namespace tare::simd {
namespace {

using raw::PanelProduct;
using V = Vec<float>;

// With six rows, the twelve sums, a row of b and an element of a fill the registers.
template <int rows>
void multiply_rows(const PanelProduct& p, Index first) {
  V sums[rows][2];
#pragma GCC unroll 6
  for (int i = 0; i < rows; ++i) sums[i][0] = sums[i][1] = V(0.F);
  const float* a = p.a + first * p.a_row;
  const float* b = p.b;
#pragma GCC unroll 2
  for (Index k = p.depth; k > 0; --k, a += p.a_column, b += p.b_row) {
    const V left = load(b);
    const V right = load(b + lanes<float>);
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
      const V factor(a[i * p.a_row]);
      sums[i][0] = fma(factor, left, sums[i][0]);
      sums[i][1] = fma(factor, right, sums[i][1]);
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < 2 * rows; ++i) {
    float* const c = p.c + (first + i / 2) * p.c_row + i % 2 * lanes<float>;
    store_lanes(c, p.accumulate ? sums[i / 2][i % 2] + load(c) : sums[i / 2][i % 2]);
  }
}

[[gnu::flatten]] void multiply(const PanelProduct& given) {
  const PanelProduct p = given;  // a copy that stores cannot alias
  Index row = 0;
  // Fewer than four rows cannot keep the multipliers busy, so eight are two fours.
  for (; row + 6 <= p.rows && row + 8 != p.rows; row += 6) multiply_rows<6>(p, row);
  for (; row + 4 <= p.rows; row += 4) multiply_rows<4>(p, row);
  if (row + 3 == p.rows) return multiply_rows<3>(p, row);
  if (row + 2 == p.rows) return multiply_rows<2>(p, row);
  if (row + 1 == p.rows) return multiply_rows<1>(p, row);
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::ProductLoops&
tare::compiled_loops<tare::raw::ProductLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::ProductLoops table{simd::panel, simd::multiply};
  return table;
}
