#include "counting.hpp"

#include <algorithm>

#include "lib/storage.hpp"

namespace tare::raw {

void count_in_floats(double origin, double step, Index first, Index count, DType dtype, void* y) {
  constexpr Index run = Index{1} << 20;  // only a 32-bit counter converts in vectors on every CPU
  with_floating(dtype, [&]<class T>(T) {
    for (Index done = 0; done < count; done += run) {
      T* const to = static_cast<T*>(y) + done;
      const auto start = static_cast<double>(first + done);
      const auto length = static_cast<int>(std::min(run, count - done));
      for (int i = 0; i < length; ++i) to[i] = T(static_cast<Work<T>>(origin + step * (start + i)));
    }
  });
}

// Without a sign, since step * i may overflow although the value fits.
void count_in_integers(Index origin, Index step, Index first, Index count, Index* y) {
  const auto stride = static_cast<std::uint64_t>(step);
  std::uint64_t value = static_cast<std::uint64_t>(origin) + stride * first;
  for (Index i = 0; i < count; ++i, value += stride) y[i] = static_cast<Index>(value);
}

}  // namespace tare::raw
