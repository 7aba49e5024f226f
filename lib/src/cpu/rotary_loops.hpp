#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

namespace tare::raw {

/// Rows of `width` elements in f32 or f64, as [tables, repeats, length, inner]. A table holds
/// [length, pairs] angles.
struct RotaryRows {
  DType dtype;
  Index repeats;
  Index length;
  Index inner;
  Index width;
  Index pairs;
  bool interleaved;
  bool inverse;
  const void* cosines;
  const void* sines;
};

struct RotaryLoops {
  /// Of each pair's angle at one position.
  void (*angles)(double position, const double* frequencies, Index pairs, double* cosines,
                 double* sines);

  /// Takes the groups of `inner` rows from `begin` to `end - 1`.
  void (*rotate)(const RotaryRows&, Index begin, Index end, const void* x, void* y);
};

}  // namespace tare::raw
