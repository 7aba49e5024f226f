#pragma once

#include <concepts>
#include <tare/shape.hpp>

namespace tare {

/// A depth, a height and a width; one number gives all three.
struct Size3d {
  Index depth;
  Index height;
  Index width;

  template <std::integral T>
  constexpr Size3d(T all) : Size3d{all, all, all} {}
  template <std::integral D, std::integral H, std::integral W>
  constexpr Size3d(D d, H h, W w)
      : depth{static_cast<Index>(d)}, height{static_cast<Index>(h)}, width{static_cast<Index>(w)} {}
  constexpr bool operator==(const Size3d&) const = default;
};

}  // namespace tare
