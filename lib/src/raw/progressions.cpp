#include "lib/progressions.hpp"

#include <algorithm>
#include <cmath>

#include "../cpu/counting.hpp"
#include "lib/fail.hpp"
#include "lib/parallel.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

// The first `forwards` values are counted from `begin`, and the rest back from `last`.
Array spaced(double begin, double last, double step, Index count, Index forwards, DType dtype) {
  Array y = Array::uninitialized({count}, is_floating(dtype) ? dtype : DType::f64);
  void* const to = y.writable_data();
  parallel_for(count, 1, [&](Index from, Index end) {
    const Index middle = std::clamp(forwards, from, end);
    count_in_floats(begin, step, from, middle - from, y.dtype(), advance(to, from, y.dtype()));
    count_in_floats(last, step, middle - (count - 1), end - middle, y.dtype(),
                    advance(to, middle, y.dtype()));
  });
  return y.to(dtype);
}

template <class T>
void require_steps(T begin, T end, T step) {
  const double count =
      (static_cast<double>(end) - static_cast<double>(begin)) / static_cast<double>(step);
  if (step == 0 || !std::isfinite(count) || (step > 0 ? end < begin : end > begin))
    fail("arange: steps of {} do not lead from {} to {}", step, begin, end);
  if (count > static_cast<double>(max_elements))
    fail("arange: there are over 2^40 steps of {} from {} to {}", step, begin, end);
}

}  // namespace

Array arange(Index begin, Index end, Index step, DType dtype) {
  require_steps(begin, end, step);
  const auto distance = [](Index a, Index b) {
    return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
  };
  const Index count =
      begin == end ? 0 : static_cast<Index>((distance(begin, end) - 1) / distance(step, 0) + 1);
  if (is_floating(dtype))
    return spaced(static_cast<double>(begin), 0, static_cast<double>(step), count, count, dtype);
  Array y = Array::uninitialized({count}, DType::i64);
  Index* const to = y.writable<Index>().data();
  parallel_for(count, 1, [&](Index first, Index last) {
    count_in_integers(begin, step, first, last - first, to + first);
  });
  return y.to(dtype);
}

Array arange(double begin, double end, double step, DType dtype) {
  require_steps(begin, end, step);
  if (std::isinf(step)) fail("arange: the step must be finite, not {}", step);
  const auto count = static_cast<Index>(std::ceil((end - begin) / step));
  return spaced(begin, 0, step, count, count, dtype);
}

Array linspace(double begin, double end, Index count, DType dtype) {
  if (count < 0 || count > max_elements)
    fail("linspace: the count must be from 0 to 2^40, not {}", count);
  const double step = (end - begin) / static_cast<double>(std::max<Index>(count - 1, 1));
  if (!std::isfinite(step)) fail("linspace: from {} to {} is not a finite distance", begin, end);
  return spaced(begin, end, step, count, std::max<Index>(count / 2, 1), dtype);
}

}  // namespace tare::raw
