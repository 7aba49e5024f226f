#pragma once

#include <span>
#include <tare/array.hpp>

namespace tare::raw {

/// A shift in pixels, and then a flip from left to right.
struct ImageMove {
  Index down;
  Index across;
  bool flips;
};

/// Moves each image of [N, C, H, W] by its own move, with zeros where nothing lands.
Array move_images(const Array& images, std::span<const ImageMove> moves);

}  // namespace tare::raw
