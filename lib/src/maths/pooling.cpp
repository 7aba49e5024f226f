#include "../simd/loops.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/storage.hpp"
#include "lib/window.hpp"

namespace tare::raw {
namespace {

// Calls `body(depth, offset in the input, offset in the output)` for each channels-last image.
// With channels second, each channel is such an image of depth 1.
template <class Body>
void for_each_image(const Sliding& pool, const Body& body) {
  const Index depth = pool.layout == Layout::nhwc ? pool.channels : 1;
  const Index images = pool.layout == Layout::nhwc ? pool.batch : pool.batch * pool.channels;
  const Index input = pool.input.height * pool.input.width * depth;
  const Index output = pool.output.height * pool.output.width * depth;
  parallel_for(images, input, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) body(depth, i * input, i * output);
  });
}

}  // namespace

Pooled max_pool2d(const Sliding& pool, const Array& x) {
  const DType dtype = x.dtype();
  const Shape shape = pool.shape_of(pool.channels, pool.output);
  Pooled pooled{Array::uninitialized(shape, dtype), Array::uninitialized(shape, work_dtype(dtype))};
  void* const y = pooled.values.writable_data();
  void* const winners = pooled.winners.writable_data();
  const auto loop = loops<PoolingLoops>().max;
  for_each_image(pool, [&](Index depth, Index in, Index out) {
    loop(pool, depth, dtype, advance(x.data(), in, dtype), advance(y, out, dtype),
         advance(winners, out, work_dtype(dtype)));
  });
  return pooled;
}

Array gather_winners(const Sliding& pool, const Array& winners, const Array& x) {
  const DType dtype = x.dtype();
  Array result = Array::uninitialized(winners.shape(), dtype);
  void* const y = result.writable_data();
  const auto loop = loops<PoolingLoops>().gather;
  for_each_image(pool, [&](Index depth, Index in, Index out) {
    loop(pool, depth, dtype, advance(winners.data(), out, winners.dtype()),
         advance(x.data(), in, dtype), advance(y, out, dtype));
  });
  return result;
}

Array scatter_winners(const Sliding& pool, const Array& winners, const Array& dy) {
  const DType dtype = dy.dtype();
  Array result = Array::uninitialized(pool.input_shape(), dtype);
  void* const dx = result.writable_data();
  const auto loop = loops<PoolingLoops>().scatter;
  for_each_image(pool, [&](Index depth, Index in, Index out) {
    loop(pool, depth, dtype, advance(winners.data(), out, winners.dtype()),
         advance(dy.data(), out, dtype), advance(dx, in, dtype));
  });
  return result;
}

}  // namespace tare::raw
