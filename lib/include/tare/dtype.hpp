#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <tare/half.hpp>

namespace tare {

/// What an array stores. Arithmetic on f16 and bf16 is done in f32 or wider; i64, u8 and boolean
/// hold indices, images and masks.
enum class DType : std::uint8_t { f64, f32, f16, bf16, i64, u8, boolean };

/// A C++ type that an array stores as it is.
template <class T>
concept Element = std::same_as<T, double> || std::same_as<T, float> || std::same_as<T, Float16> ||
    std::same_as<T, BFloat16> || std::same_as<T, std::int64_t> || std::same_as<T, std::uint8_t> ||
    std::same_as<T, bool>;

/// A C++ type that arrays are made from and read into. Other integers are stored as i64.
template <class T>
concept Number = Element<T> || std::integral<T>;

/// The dtype that stores a T.
template <Number T>
inline constexpr DType dtype_of = std::same_as<T, double>         ? DType::f64
                                  : std::same_as<T, float>        ? DType::f32
                                  : std::same_as<T, Float16>      ? DType::f16
                                  : std::same_as<T, BFloat16>     ? DType::bf16
                                  : std::same_as<T, std::uint8_t> ? DType::u8
                                  : std::same_as<T, bool>         ? DType::boolean
                                                                  : DType::i64;

/// Whether it is f64, f32, f16 or bf16.
constexpr bool is_floating(DType dtype) { return dtype <= DType::bf16; }

/// Bytes in one element.
constexpr std::size_t size_of(DType dtype) {
  constexpr std::size_t sizes[] = {8, 4, 2, 2, 8, 1, 1};
  return sizes[static_cast<int>(dtype)];
}

/// The enumerator's name, such as "f32".
constexpr std::string_view name_of(DType dtype) {
  constexpr std::string_view names[] = {"f64", "f32", "f16", "bf16", "i64", "u8", "boolean"};
  return names[static_cast<int>(dtype)];
}

/// Prints `name_of(dtype)`.
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace tare
