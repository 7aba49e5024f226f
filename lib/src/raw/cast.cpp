#include "../cpu/elementwise_loops.hpp"
#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare {

Array Array::to(DType wanted) const {
  require_defined("to", *this);
  if (wanted == dtype()) return *this;
  Array result = uninitialized(shape(), wanted);
  void* const target = result.writable_data();
  parallel_for(size(), 1, [&](Index begin, Index end) {
    const Index done =
        begin + loops<raw::ArrayLoops>().convert(dtype(), advance(data(), begin, dtype()), wanted,
                                                 advance(target, begin, wanted), end - begin);
    if (done < end)
      fail("to: {} does not fit in {}", raw::read_slice(reshape({-1}), {0, done, 1, 1}).item(),
           wanted);
  });
  return result;
}

}  // namespace tare
