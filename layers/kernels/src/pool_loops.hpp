#pragma once

#include "kernels/pooled.hpp"

namespace tare::kernels {

/// Places in a window up to this are exact in every dtype.
inline constexpr Index largest_window = 64;

/// The loops may read and write this many elements past the end of a piece.
inline constexpr Index piece_margin = 32;

/// Images that lie one after another, each with `depth` channels last. If `depth` is 1, a window
/// is 2 wide or the whole image.
struct PoolPiece {
  Pooling::Kind kind;
  DType dtype;
  Index images;
  Index depth;
  Size2d image;
  Size2d window;

  void* full;  ///< y or dy before pooling
  void* pooled;
  void* winners;
};

struct PoolLoops {
  void (*pool)(const PoolPiece&);    ///< From `full` to `pooled` and `winners`.
  void (*unpool)(const PoolPiece&);  ///< Its gradient, from those two to `full`.
};

}  // namespace tare::kernels
