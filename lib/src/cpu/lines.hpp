#pragma once

#include <tare/shape.hpp>

namespace tare::raw {

/// An array seen as [outer, length, inner]. A line is the `length` elements that differ only in the
/// middle index: a row if `inner` is 1, and otherwise a column. Lines are numbered in row-major
/// order, and a loop takes a range of them.
struct Lines {
  Index outer;
  Index length;
  Index inner;
  Index pitch;  ///< Elements from one outer index to the next.
};

/// The lines along the neighbouring axes `first` to `last - 1`.
constexpr Lines lines_along(const Shape& shape, int first, int last) {
  return {shape.elements(0, first), shape.elements(first, last), shape.elements(last),
          shape.elements(first)};
}

}  // namespace tare::raw
