#include "running_sums.hpp"

#include <vector>

#include "blocks.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

// A T becomes a `Total` by way of a `Through`.
template <class T, class Through, class Total>
void running_sums_as(const Lines& lines, Index begin, Index end, bool backwards, const T* x, T* y) {
  const Index length = lines.length;
  const Index stride = backwards ? -lines.inner : lines.inner;
  const auto add = [](Total& total, T term) {
    total += static_cast<Through>(term);
    return T(static_cast<Through>(total));
  };
  for_each_block(begin, end, lines.inner, [&](Index block, Index first, Index last) {
    const Index start = block * lines.pitch + (backwards ? lines.pitch - lines.inner : 0);
    if (lines.inner == 1) {
      Total total = 0;
      for (Index j = 0, at = start; j < length; ++j, at += stride) y[at] = add(total, x[at]);
      return;
    }
    constexpr Index strip = 1024;
    Total totals[strip];
    for (; first < last; first += strip) {
      const Index width = std::min(strip, last - first);
      std::fill_n(totals, width, Total{0});
      for (Index j = 0, at = start + first; j < length; ++j, at += stride) {
        for (Index k = 0; k < width; ++k) y[at + k] = add(totals[k], x[at + k]);
      }
    }
  });
}

}  // namespace

void running_sums(const Lines& lines, Index begin, Index end, bool backwards, DType dtype,
                  const void* x, void* y) {
  if (dtype == DType::i64) {
    using Bits = std::uint64_t;  // which wrap around
    return running_sums_as<Bits, Bits, Bits>(lines, begin, end, backwards,
                                             static_cast<const Bits*>(x), static_cast<Bits*>(y));
  }
  with_floating(dtype, [&]<class T>(T) {
    running_sums_as<T, Work<T>, double>(lines, begin, end, backwards, static_cast<const T*>(x),
                                        static_cast<T*>(y));
  });
}

void multiply_others(Index begin, Index end, Index length, DType dtype, const void* x, void* y) {
  std::vector<double> before(length);
  std::vector<double> after(length);
  const auto multiply = [&]<class W>(W) {
    for (Index row = begin; row < end; ++row) {
      const W* const from = static_cast<const W*>(x) + row * length;
      W* const to = static_cast<W*>(y) + row * length;
      double left = 1;
      double right = 1;
      for (Index i = 0, j = length - 1; i < length; ++i, --j) {
        before[i] = left;
        after[j] = right;
        left *= from[i];
        right *= from[j];
      }
      for (Index i = 0; i < length; ++i) to[i] = static_cast<W>(before[i] * after[i]);
    }
  };
  dtype == DType::f64 ? multiply(double{}) : multiply(float{});
}

}  // namespace tare::raw
