#include "rotary_loops.hpp"
#include "elementary.hpp"

namespace tare::simd {
namespace {

[[gnu::flatten]] void rotary_angles(double position, const double* frequencies, Index pairs,
                                    double* cosines, double* sines) {
  for_each_vector<double>(pairs, [&](Index i, auto extent) {
    const Vec<double> angle = Vec<double>(position) * load(frequencies + i, extent);
    store(cosines + i, full_range::sine<1>(angle), extent);
    store(sines + i, full_range::sine<0>(angle), extent);
  });
}

template <class W>
void rotate_halves(Index pairs, const W* cosines, const W* sines, W direction, const W* x, W* y) {
  for_each_vector<W>(pairs, [&](Index i, auto extent) {
    const Vec<W> cosine = load(cosines + i, extent);
    const Vec<W> sine = load(sines + i, extent) * Vec<W>(direction);
    const Vec<W> first = load(x + i, extent);
    const Vec<W> second = load(x + pairs + i, extent);
    store(y + i, first * cosine - second * sine, extent);
    store(y + pairs + i, second * cosine + first * sine, extent);
  });
}

// The compiler finds the shuffles.
template <class W>
void rotate_neighbours(Index pairs, const W* cosines, const W* sines, W direction,
                       const W* __restrict x, W* __restrict y) {
  for (Index i = 0; i < pairs; ++i) {
    const W sine = sines[i] * direction;
    y[2 * i] = x[2 * i] * cosines[i] - x[2 * i + 1] * sine;
    y[2 * i + 1] = x[2 * i + 1] * cosines[i] + x[2 * i] * sine;
  }
}

template <class W>
[[gnu::flatten]] void rotate_rows_of(const raw::RotaryRows r, Index begin, Index end, const W* x,
                                     W* y) {
  const W direction = r.inverse ? W{-1} : W{1};
  Index sequence = begin / r.length;
  Index position = begin % r.length;
  for (Index group = begin; group < end; ++sequence, position = 0) {
    const Index table = sequence / r.repeats * r.length;
    for (; position < r.length && group < end; ++position, ++group) {
      const W* const cosines = static_cast<const W*>(r.cosines) + (table + position) * r.pairs;
      const W* const sines = static_cast<const W*>(r.sines) + (table + position) * r.pairs;
      for (Index row = group * r.inner; row < (group + 1) * r.inner; ++row) {
        const W* const from = x + row * r.width;
        W* const to = y + row * r.width;
        r.interleaved ? rotate_neighbours(r.pairs, cosines, sines, direction, from, to)
                      : rotate_halves(r.pairs, cosines, sines, direction, from, to);
        for (Index i = 2 * r.pairs; i < r.width; ++i) to[i] = from[i];
      }
    }
  }
}

void rotate_rows(const raw::RotaryRows& rows, Index begin, Index end, const void* x, void* y) {
  if (rows.dtype == DType::f64)
    return rotate_rows_of(rows, begin, end, static_cast<const double*>(x), static_cast<double*>(y));
  rotate_rows_of(rows, begin, end, static_cast<const float*>(x), static_cast<float*>(y));
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::RotaryLoops&
tare::compiled_loops<tare::raw::RotaryLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::RotaryLoops table{simd::rotary_angles, simd::rotate_rows};
  return table;
}
