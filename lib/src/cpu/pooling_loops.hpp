#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

namespace tare::raw {

struct Sliding;

/// Each works on one image with `depth` channels last. Winners have the work dtype.
struct PoolingLoops {
  /// Whether an image of one channel fills the lanes too.
  bool (*takes_planes)(const Sliding&, DType);

  void (*max)(const Sliding&, Index depth, DType, const void* x, void* y, void* winners);
  void (*gather)(const Sliding&, Index depth, DType, const void* winners, const void* x, void* y);
  void (*scatter)(const Sliding&, Index depth, DType, const void* winners, const void* dy,
                  void* dx);
};

}  // namespace tare::raw
