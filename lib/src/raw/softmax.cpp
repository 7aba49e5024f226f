#include "../cpu/softmax_loops.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/reductions.hpp"
#include "lib/storage.hpp"

namespace tare::raw {

Array softmax(const Array& x, bool logarithm) {
  const Array wide = x.to(work_dtype(x.dtype()));
  Array result = Array::uninitialized(x.shape(), wide.dtype());
  const Index length = x.shape()[-1];
  const auto run = [&]<class W>(void (*loop)(const W*, W*, Index, Index, bool)) {
    W* const y = result.writable<W>().data();
    parallel_for(x.size() / length, 4 * length, [&](Index begin, Index end) {
      loop(wide.span<W>().data() + begin * length, y + begin * length, end - begin, length,
           logarithm);
    });
  };
  x.dtype() == DType::f64 ? run(loops<SoftmaxLoops>().wide) : run(loops<SoftmaxLoops>().narrow);
  return result;
}

}  // namespace tare::raw
