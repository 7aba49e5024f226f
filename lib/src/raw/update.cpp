#include "../cpu/update_loops.hpp"
#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

void update_range(const SgdStep& step, const UpdateBuffers& buffers) {
  loops<UpdateLoops>().sgd(step, buffers);
}
void update_range(const AdamStep& step, const UpdateBuffers& buffers) {
  loops<UpdateLoops>().adam(step, buffers);
}
void update_range(const RmsStep& step, const UpdateBuffers& buffers) {
  loops<UpdateLoops>().rmsprop(step, buffers);
}

}  // namespace

void update(const std::variant<SgdStep, AdamStep, RmsStep>& step, Array& weight,
            const Array& gradient, std::span<Array> moments) {
  const DType dtype = weight.dtype();
  UpdateBuffers whole{dtype, weight.size(), weight.writable_data(), gradient.data(), {}};
  for (std::size_t i = 0; i < moments.size(); ++i) {
    if (moments[i].shape() != weight.shape())
      fail("step: a parameter's shape has changed from {} to {}", moments[i].shape(),
           weight.shape());
    whole.moments[i] = moments[i].writable_data();
  }
  parallel_for(whole.count, 2, [&](Index begin, Index end) {
    const UpdateBuffers range{
        dtype,
        end - begin,
        advance(whole.weight, begin, dtype),
        advance(whole.gradient, begin, dtype),
        {advance(whole.moments[0], begin, dtype), advance(whole.moments[1], begin, dtype)}};
    std::visit([&](const auto& kind) { update_range(kind, range); }, step);
  });
}

}  // namespace tare::raw
