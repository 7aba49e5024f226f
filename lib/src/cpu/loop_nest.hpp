// Walking up to four strided operands together, at any rank, on all threads.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <tare/shape.hpp>

namespace tare::raw {

inline constexpr int most_operands = 4;

/// One loop: its count, and how many bytes each operand moves in a step.
struct Loop {
  Index size = 1;
  Index strides[most_operands] = {};
};

/// The three innermost loops, which a kernel runs itself. Operand 0 is the result.
struct Block {
  std::byte* data[most_operands] = {};
  Loop planes;
  Loop rows;
  Loop columns;
};

/// Elements at any strides, which may be 0 or negative.
struct View {
  const void* data;
  std::size_t element_size;
  Shape strides;  ///< In elements, one for each axis of the nest.
};

/// The strides of a dense array of `shape`, broadcast to `rank` axes.
Shape dense_strides(const Shape& shape, int rank);

class LoopNest {
 public:
  /// Axes that every operand can walk as one are merged.
  LoopNest(const Shape& shape, std::initializer_list<View> operands);

  /// If the innermost loop skips through operand 1, the loop that walks it in order is made the
  /// next one, so that a kernel can transpose tiles.
  void tile_transposition();

  /// Calls `kernel(block)` on blocks that cover the nest. No two threads get one element of the
  /// result.
  template <class Kernel>
  void run(const Kernel& kernel) const {
    run([](const void* given, const Block& block) { (*static_cast<const Kernel*>(given))(block); },
        &kernel);
  }

 private:
  using Call = void (*)(const void*, const Block&);

  void run(Call call, const void* kernel) const;
  void run_on_this_thread(Call call, const void* kernel) const;
  void move_along(int loop, Index steps);

  std::byte* data_[most_operands] = {};
  Loop loops_[Shape::max_rank];  // innermost first
  int depth_ = 0;
  Index elements_;
};

}  // namespace tare::raw
