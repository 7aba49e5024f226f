// Winograd's F(2 x 2, 3 x 3): a 3 x 3 convolution of a 4 x 4 patch takes 16 products, not 36.
//
//   y = Aᵀ [Σ over the channels of (G w Gᵀ) ⊙ (Bᵀ x B)] A
//
// So a convolution is 16 matrix products between these transforms. They only add, subtract and
// halve, and an output depends on no input outside its own window.
#pragma once

#include <tare/shape.hpp>

namespace tare::raw {

/// Channels-last images under a grid of tiles, each of which gives 2 x 2 outputs.
struct TiledImages {
  float* data;
  Size2d size;
  Index channels;
  Size2d padding;
  Size2d tiles;
};

/// Some of the tiles, counted through all images, and some of the channels.
struct TileRange {
  Index first;
  Index count;
  Index first_channel;
  Index channels;
};

/// Sixteen matrices, one for each place in a transformed patch.
struct Planes {
  float* data;
  Index pitch;  ///< From row to row.
  Index size;   ///< From matrix to matrix.
};

/// A panel of filters: tap t of row r and column c is at `data[r * row + c * column + t * tap]`.
struct Filters {
  float* data;
  Index rows;
  Index row;
  Index column;
  Index tap;
};

/// The magnitudes of some floats, by their binary exponents. NaN and infinity have 128.
struct Magnitudes {
  int largest;
  int typical;  ///< The mean over those that are not 0.
  bool has_zero;
};

/// A row of the planes holds a tile's channels. `spare` has a place for each channel.
struct WinogradLoops {
  Magnitudes (*survey)(const float*, Index count);
  void (*from_input)(const TiledImages&, const TileRange&, const Planes&, const float* zeros);
  void (*from_gradient)(const TiledImages&, const TileRange&, const Planes&, const float* zeros);
  void (*to_output)(const TiledImages&, const TileRange&, const Planes&, float* spare);
  void (*from_filters)(const Filters&, const Planes&);
  void (*to_filters)(const Filters&, const Planes&);
};

}  // namespace tare::raw
