#pragma once

#include <tare/dtype.hpp>

#include "loop_nest.hpp"

namespace tare::raw {

/// From operand 1 to operand 0, at any strides.
struct CopyLoops {
  void (*copy)(std::size_t element_size, const Block&);
  /// For a floating dtype. Several elements may go to one place.
  void (*add)(DType, const Block&);
};

}  // namespace tare::raw
