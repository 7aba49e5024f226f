// The SIMD loops of lib. Each is compiled once for every instruction set.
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
  void (*binary)(Binary, DType, const Constants&, Operand a, Operand b, void* y, Index rows,
                 Index length);
  /// Between f32, f16 and bf16.
  void (*convert)(DType from, const void* x, DType to, void* y, Index count);
};

struct ReduceLoops {
  /// One result for each of `rows` contiguous rows.
  void (*rows)(Reduction, DType, const void* x, Index rows, Index length, double* results);
  /// One result for each of `length` columns, down rows that are `stride` apart.
  void (*columns)(Reduction, DType, const void* x, Index rows, Index length, Index stride,
                  double* results);
};

struct Sliding;

/// Each works on one image with `depth` channels last. Winners have the work dtype.
struct PoolingLoops {
  void (*max)(const Sliding&, Index depth, DType, const void* x, void* y, void* winners);
  void (*gather)(const Sliding&, Index depth, DType, const void* winners, const void* x, void* y);
  void (*scatter)(const Sliding&, Index depth, DType, const void* winners, const void* dy,
                  void* dx);
};

}  // namespace tare::raw
