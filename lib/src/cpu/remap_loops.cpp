#include "remap_loops.hpp"
#include "lib/lanes.hpp"

namespace tare::simd {
namespace {

using Term = raw::AxisMap::Term;

// y = Σ weight * row of x over `count` terms, whose weights stay in registers, plus y if `adds`.
template <int count, bool adds, class W>
void mix_terms(const Term* terms, const W* x, W* y, Index inner) {
  const W* rows[count];
  Vec<W> weights[count];
  for (int t = 0; t < count; ++t) {
    rows[t] = x + terms[t].source * inner;
    weights[t] = Vec<W>(static_cast<W>(terms[t].weight));
  }
  cover_with_vectors<W>(inner, !adds, [&](Index i, auto extent) {
    Vec<W> total = weights[0] * load(rows[0] + i, extent);
    for (int t = 1; t < count; ++t) total = fma(weights[t], load(rows[t] + i, extent), total);
    store(y + i, adds ? total + load(y + i, extent) : total, extent);
  });
}

template <class W>
void mix_row(const Term* terms, const Term* end, const W* x, W* y, Index inner) {
  if (inner == 1 || terms == end) {
    for (Index i = 0; i < inner; ++i) {
      W total = 0;
      for (const Term* term = terms; term != end; ++term)
        total += static_cast<W>(term->weight) * x[term->source];
      y[i] = total;
    }
    return;
  }
  const Index odd = (end - terms - 1) % 4 + 1;  // so that fours are left
  odd == 1   ? mix_terms<1, false>(terms, x, y, inner)
  : odd == 2 ? mix_terms<2, false>(terms, x, y, inner)
  : odd == 3 ? mix_terms<3, false>(terms, x, y, inner)
             : mix_terms<4, false>(terms, x, y, inner);
  for (terms += odd; terms != end; terms += 4) mix_terms<4, true>(terms, x, y, inner);
}

template <class W>
void mix_rows(const raw::Mix map, Index begin, Index end, const W* x, W* y) {
  x += begin / map.positions * map.sources * map.inner;
  for (Index row = begin, position = begin % map.positions; row < end; ++row) {
    mix_row(map.terms + map.starts[position], map.terms + map.starts[position + 1], x,
            y + row * map.inner, map.inner);
    if (++position < map.positions) continue;
    position = 0;
    x += map.sources * map.inner;
  }
}

[[gnu::flatten]] void mix(const raw::Mix& map, Index begin, Index end, const void* x, void* y) {
  map.dtype == DType::f64
      ? mix_rows(map, begin, end, static_cast<const double*>(x), static_cast<double*>(y))
      : mix_rows(map, begin, end, static_cast<const float*>(x), static_cast<float*>(y));
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::RemapLoops&
tare::compiled_loops<tare::raw::RemapLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::RemapLoops table{simd::mix};
  return table;
}
