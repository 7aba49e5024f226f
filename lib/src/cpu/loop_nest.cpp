#include "loop_nest.hpp"

#include <algorithm>
#include <cstdlib>

#include "lib/parallel.hpp"

namespace tare::raw {

Shape dense_strides(const Shape& shape, int rank) {
  Shape strides;
  for (int axis = 0; axis < rank; ++axis) strides.push_back(0);
  Index stride = 1;
  for (int axis = 1; axis <= shape.rank(); ++axis) {
    if (shape[-axis] != 1) strides[-axis] = stride;
    stride *= shape[-axis];
  }
  return strides;
}

LoopNest::LoopNest(const Shape& shape, std::initializer_list<View> operands)
    : elements_{shape.elements()} {
  const int count = static_cast<int>(operands.size());
  const View* const views = operands.begin();
  for (int i = 0; i < count; ++i)
    data_[i] = static_cast<std::byte*>(const_cast<void*>(views[i].data));
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    Loop next{shape[axis]};
    bool continues = depth_ > 0;
    for (int i = 0; i < count; ++i) {
      next.strides[i] = views[i].strides[axis] * static_cast<Index>(views[i].element_size);
      continues =
          continues && next.strides[i] == loops_[depth_ - 1].strides[i] * loops_[depth_ - 1].size;
    }
    if (continues) {
      loops_[depth_ - 1].size *= next.size;
    } else {
      loops_[depth_++] = next;
    }
  }
}

void LoopNest::tile_transposition() {
  if (depth_ < 3) return;
  const auto distance = [](const Loop& loop) {
    return loop.strides[1] == 0 ? INT64_MAX : std::abs(loop.strides[1]);
  };
  Loop* const nearest =
      std::min_element(loops_, loops_ + depth_,
                       [&](const Loop& a, const Loop& b) { return distance(a) < distance(b); });
  if (nearest != loops_ && loops_[0].strides[1] != 0) std::rotate(loops_ + 1, nearest, nearest + 1);
}

void LoopNest::move_along(int loop, Index steps) {
  for (int i = 0; i < most_operands; ++i) data_[i] += steps * loops_[loop].strides[i];
}

void LoopNest::run_on_this_thread(Call call, const void* kernel) const {
  Block block{.planes = loops_[2], .rows = loops_[1], .columns = loops_[0]};
  std::copy_n(data_, most_operands, block.data);
  Index counters[Shape::max_rank] = {};
  for (;;) {
    call(kernel, block);
    int loop = 3;
    for (; loop < depth_; ++loop) {
      const bool wraps = ++counters[loop] == loops_[loop].size;
      const Index steps = wraps ? 1 - loops_[loop].size : 1;
      for (int i = 0; i < most_operands; ++i) block.data[i] += steps * loops_[loop].strides[i];
      if (!wraps) break;
      counters[loop] = 0;
    }
    if (loop >= depth_) return;
  }
}

void LoopNest::run(Call call, const void* kernel) const {
  if (elements_ == 0) return;
  if (elements_ < 2 * elements_per_thread) return run_on_this_thread(call, kernel);
  // The outermost loop that divides evenly enough, or else the longest.
  const Index threads = num_threads();
  int split = -1;
  for (int loop = depth_ - 1; loop >= 0; --loop) {
    const Index size = loops_[loop].size;
    if (loops_[loop].strides[0] == 0) continue;
    if (split < 0 || size > loops_[split].size) split = loop;
    if (size % threads != 0 && size < 8 * threads) continue;
    split = loop;
    break;
  }
  if (split < 0) return run_on_this_thread(call, kernel);
  parallel_for(loops_[split].size, elements_ / loops_[split].size, [&](Index begin, Index end) {
    LoopNest part = *this;
    part.move_along(split, begin);
    part.loops_[split].size = end - begin;
    part.run_on_this_thread(call, kernel);
  });
}

}  // namespace tare::raw
