#include "softmax_loops.hpp"
#include "elementary.hpp"
#include "lib/wide.hpp"

namespace tare::simd {
namespace {

template <class W>
W largest_of(const W* x, Index length) {
  const Vec<W> lowest(static_cast<W>(-__builtin_inf()));
  Vec<W> largest = lowest;
  for_each_vector<W>(length, [&](Index i, auto extent) {
    const Vec<W> value = pad(load(x + i, extent), lowest, extent);
    largest = select(value > largest, value, largest);
  });
  W values[lanes<W>];
  store_lanes(values, largest);
  W result = values[0];
  for (const W value : values) result = value > result ? value : result;
  return result;
}

// A NaN is not the largest, but it reaches its whole row through the sum.
template <class W>
void softmax_of(const W* x, W* y, Index length, bool logarithm) {
  W shift = largest_of(x, length);
  if (shift == static_cast<W>(__builtin_inf())) {  // in the limit, the infinities share everything
    for (Index i = 0; i < length; ++i) y[i] = x[i] == shift ? 0 : x[i] - shift;
    x = y;
    shift = 0;
  }
  const Vec<W> largest(shift);
  Wide<W> sums = Wide<W>::all(0);
  for_each_vector<W>(length, [&](Index i, auto extent) {
    const Vec<W> power = full_range::exp(pad(load(x + i, extent), largest, extent) - largest);
    sums = sums + widen(pad(power, Vec<W>(W{0}), extent));
    if (!logarithm) store(y + i, power, extent);
  });
  const Vec<W> total(static_cast<W>(logarithm ? __builtin_log(sums.sum()) : sums.sum()));
  for_each_vector<W>(length, [&](Index i, auto extent) {
    store(y + i, logarithm ? (load(x + i, extent) - largest) - total : load(y + i, extent) / total,
          extent);
  });
}

template <class W>
[[gnu::flatten]] void softmax(const W* x, W* y, Index rows, Index length, bool logarithm) {
  for (Index i = 0; i < rows * length; i += length) softmax_of(x + i, y + i, length, logarithm);
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::SoftmaxLoops&
tare::compiled_loops<tare::raw::SoftmaxLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::SoftmaxLoops table{simd::softmax<float>, simd::softmax<double>};
  return table;
}
