#pragma once

#include "lib/remap.hpp"

namespace tare::raw {

/// An `AxisMap` from [outer, sources, inner] to [outer, positions, inner], in f32 or f64.
struct Mix {
  const AxisMap::Term* terms;
  const std::size_t* starts;
  Index sources;
  Index positions;
  Index inner;
  DType dtype;
};

struct RemapLoops {
  /// Writes the rows `begin` to `end - 1` of y, each of `inner` elements.
  void (*mix)(const Mix&, Index begin, Index end, const void* x, void* y);
};

}  // namespace tare::raw
