// Numbers for people to read.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

namespace tare {

/// Rounded where `unit` has its last of so many significant digits, but never before the point. It
/// has no trailing zeros, and an exponent only if it would be very long without.
inline std::string with_digits_of(double value, double unit, int digits) {
  if (!std::isnormal(unit) || !std::isfinite(value)) return fmt::format("{:.{}g}", value, digits);
  const int decimals = digits - 1 - static_cast<int>(std::floor(std::log10(std::abs(unit))));
  if (decimals > 9 || std::abs(value) >= 1e15) {
    const double step = std::pow(10.0, -decimals);
    return fmt::format("{:.12g}", std::round(value / step) * step + 0.0);
  }
  std::string text = fmt::format("{:.{}f}", value, std::max(decimals, 0));
  if (decimals > 0) text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text == "-0" ? "0" : text;
}

inline std::string with_digits(double value, int digits) {
  return with_digits_of(value, value, digits);
}

}  // namespace tare
