#pragma once

#include <tare/array.hpp>
#include <utility>

namespace tare {

/// An array's elements apart from its shape and dtype.
struct Buffers {
  using Buffer = Array::Buffer;

  static const Buffer& of(const Array& x) { return x.buffer_; }

  /// The elements must fill the shape.
  static Array array(Buffer buffer, const Shape& shape, DType dtype) {
    return {dtype, shape, std::move(buffer)};
  }

  /// Whether `writable` would copy x first.
  static bool is_shared(const Array& x) { return x.buffer_.is_shared(); }
};

}  // namespace tare
