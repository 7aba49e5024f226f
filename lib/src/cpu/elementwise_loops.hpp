#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>

#include "lib/maths.hpp"

namespace tare::raw {

/// One side of a binary loop. A step or stride of 0 repeats it.
struct Operand {
  const void* data;
  Index row_stride;
  Index step;  ///< 0 or 1
};

struct ElementwiseLoops {
  void (*unary)(Unary, DType, const Constants&, const void* x, void* y, Index count);
  void (*binary)(Binary, DType, const Constants&, const Operand& a, const Operand& b, void* y,
                 Index rows, Index length);
  /// Between f32, f16 and bf16.
  void (*convert)(DType from, const void* x, DType to, void* y, Index count);
};

}  // namespace tare::raw
