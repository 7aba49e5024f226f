// Winograd's F(2 x 2 x 2, 3 x 3 x 3): the form of winograd_loops.hpp along three axes, which takes
// 64 products for 216. The 64 places of a patch are four layers of 16, one for each place along the
// depth. A layer is transformed and multiplied at a time, so that it stays in the nearest cache.
#pragma once

#include "patch_loops.hpp"

namespace tare::raw {

inline constexpr int patch_layers = 4;
inline constexpr int layer_places = 16;

/// Some tiles that stand side by side in a channels-last volume.
struct TileRow {
  /// The rows of voxels under them, through the slices: 4 x 4 of inputs, or 2 x 2 of outputs.
  float* rows[16];
  Index left;   ///< The first tile's first voxel in those, which may lie outside.
  Index width;  ///< Of those.
  Index channels;
  Index pitch;  ///< From voxel to voxel.
  Index first;  ///< The first tile's row in the matrices.
  Index count;
};

/// A matrix for each place. It is held as strips, each one vector wide.
struct StripMatrices {
  float* data;
  Index strip;  ///< From strip to strip.
  Index place;  ///< From matrix to matrix.
};

/// For each place of a layer, c = a b, or c += aᵀ b. c has room for rows up to a whole vector's.
/// It may be the matrices that lie one place before those of a.
struct LayerProducts {
  Index rows;
  Index columns;
  Index depth;
  StripMatrices a;
  StripMatrices b;
  StripMatrices c;
  Upcoming upcoming[2];
};

/// A row of the matrices holds a tile's channels.
struct LayerTransforms {
  void (*from_input)(const TileRow&, const StripMatrices&);
  void (*from_gradient)(const TileRow&, const StripMatrices&);

  /// Adds the layer's term to the outputs, which the layers must do in order.
  void (*to_output)(const TileRow&, const StripMatrices&, const float* bias);
};

struct VolumeLoops {
  Index lanes;
  LayerTransforms layers[patch_layers];
  void (*multiply)(const LayerProducts&);
  void (*add_transposed_products)(const LayerProducts&);

  /// Between 27 vectors of weights and 64, each a step from the one before.
  void (*from_filters)(const float* taps, Index tap_step, float* places, Index place_step);
  void (*to_filters)(const float* places, Index place_step, float* taps, Index tap_step);
};

}  // namespace tare::raw
