#include "lib/ordering.hpp"

#include "../cpu/sorting.hpp"
#include "lib/parallel.hpp"

namespace tare::raw {

Array argsort(const Array& x, int axis, Index count, bool descending) {
  Shape shape = x.shape();
  shape[axis] = count;
  Array result = Array::uninitialized(shape, DType::i64);
  if (result.size() == 0) return result;
  Index* const positions = result.writable<Index>().data();
  const Lines lines = lines_along(x.shape(), axis, axis + 1);
  parallel_for(
      lines.outer * lines.inner, 4 * lines.length + 32 * count, [&](Index begin, Index end) {
        sorted_positions(lines, begin, end, count, descending, x.dtype(), x.data(), positions);
      });
  return result;
}

}  // namespace tare::raw
