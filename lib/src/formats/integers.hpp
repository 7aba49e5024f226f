// Integers of any width in a file, as i64.
#pragma once

#include <cstring>

#include "lib/fail.hpp"

namespace tare {

/// The array's buffer begins with its elements at `width` bytes each. Throws if one is too large.
inline void widen_integers(std::string_view name, Array& array, std::size_t width, bool is_signed) {
  auto* const bytes = static_cast<std::byte*>(array.writable_data());
  const int spare_bits = 64 - 8 * static_cast<int>(width);
  // From the back, so that widening in place overwrites only what has been read.
  for (Index i = array.size() - 1; i >= 0; --i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes + i * width, width);
    const Index value =
        is_signed ? static_cast<Index>(bits << spare_bits) >> spare_bits : static_cast<Index>(bits);
    if (!is_signed && value < 0) fail("{}: element {} is {}, too large for i64", name, i, bits);
    std::memcpy(bytes + i * sizeof value, &value, sizeof value);
  }
}

}  // namespace tare
