#pragma once

#include <tare/dtype.hpp>

#include "lib/random.hpp"

namespace tare::raw {

/// Each position of a stream gives two elements. These start at element `first`.
struct RandomLoops {
  /// 64 bits for each.
  void (*bits)(const RandomStream&, Index first, Index count, std::uint64_t* values);
  /// The top 24 of them, as a fraction.
  void (*uniform)(const RandomStream&, Index first, Index count, float* values);
  void (*dropout)(const RandomStream&, Index first, Index count, double p, DType, const void* x,
                  void* y);
};

}  // namespace tare::raw
