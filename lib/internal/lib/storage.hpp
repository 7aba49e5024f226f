// From a run-time dtype to the C++ type that it stores.
#pragma once

#include <tare/dtype.hpp>
#include <tare/shape.hpp>
#include <type_traits>

namespace tare {

/// The type in which arithmetic on a stored T is done.
template <class T>
using Work = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr DType work_dtype(DType dtype) { return dtype == DType::f64 ? DType::f64 : DType::f32; }

/// Calls `body(T{})` with the type of a floating dtype.
template <class Body>
[[gnu::always_inline]] inline decltype(auto) with_floating(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::f64:
      return body(double{});
    case DType::f16:
      return body(Float16{});
    case DType::bf16:
      return body(BFloat16{});
    default:
      return body(float{});
  }
}

/// The same for any dtype.
template <class Body>
decltype(auto) with_element(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::i64:
      return body(std::int64_t{});
    case DType::u8:
      return body(std::uint8_t{});
    case DType::boolean:
      return body(bool{});
    default:
      return with_floating(dtype, body);
  }
}

/// Calls `body` with an unsigned integer as wide as the dtype, for code that only moves elements.
template <class Body>
decltype(auto) with_bits(DType dtype, const Body& body) {
  switch (size_of(dtype)) {
    case 8:
      return body(std::uint64_t{});
    case 4:
      return body(std::uint32_t{});
    case 2:
      return body(std::uint16_t{});
    default:
      return body(std::uint8_t{});
  }
}

/// `count` elements further on. A null pointer stays null.
inline const void* advance(const void* data, Index count, DType dtype) {
  if (data == nullptr) return nullptr;
  return static_cast<const std::byte*>(data) + count * static_cast<Index>(size_of(dtype));
}

inline void* advance(void* data, Index count, DType dtype) {
  return const_cast<void*>(advance(static_cast<const void*>(data), count, dtype));
}

[[gnu::always_inline]] constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
[[gnu::always_inline]] constexpr Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

/// The most elements in one array.
inline constexpr Index max_elements = Index{1} << 40;

/// No size is negative, and the sizes other than 0 multiply to at most `max_elements`.
constexpr bool is_valid(const Shape& shape) {
  Index product = 1;
  for (const Index size : shape) {
    if (size < 0 || __builtin_mul_overflow(product, size == 0 ? 1 : size, &product)) return false;
  }
  return product <= max_elements;
}

}  // namespace tare
