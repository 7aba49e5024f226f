#pragma once

#include <tare/dtype.hpp>

#include "lib/functions.hpp"
#include "loop_nest.hpp"

namespace tare::raw {

/// The loops of one functor, which each call is given.
struct UnaryLoop {
  void (*value)(const void* functor, DType, const void* x, void* y, Index count);
  void (*gradient)(const void* functor, DType, const void* dy, const void* at, void* dx,
                   Index count);
};

struct UnaryLoops {
  UnaryLoop of[std::tuple_size_v<functions::OfOne>];
};

/// In their blocks the result is dense, and each input's columns are dense or repeat one element.
struct BinaryLoops {
  void (*floating)(functions::Binary, DType, const Block&);
  /// The same for two dense rows.
  void (*dense)(functions::Binary, DType, const void* a, const void* b, void* y, Index count);
  /// The minimum and maximum of any other dtype, and sums and products of i64.
  void (*integer)(functions::Binary, DType, const Block&);
  /// For any dtype but those of 16 bits.
  void (*compare)(functions::Comparison, DType, const Block&);
  void (*where)(std::size_t element_size, const Block&);
  /// min(max(operand 1, operand 2), operand 3), in a floating dtype.
  void (*clamp)(DType, const Block&);
};

struct ArrayLoops {
  /// Returns the position of the first value that an integer dtype cannot hold, or else `count`.
  Index (*convert)(DType from, const void* x, DType to, void* y, Index count);
  bool (*all_finite)(DType, const void* x, Index count);
  double (*sum_of_squares)(DType, const void* x, Index count, double scale);
};

}  // namespace tare::raw
