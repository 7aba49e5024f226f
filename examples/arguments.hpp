// Whole numbers on an example's command line.
#pragma once

#include <charconv>
#include <string>
#include <string_view>
#include <tare/tare.hpp>

// Throws, with `name` in the message, unless all of the text is a whole number from `least` up.
inline tare::Index whole_number(const std::string& name, std::string_view text,
                                tare::Index least = 1) {
  tare::Index number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc{} && end == text.data() + text.size() && number >= least) return number;
  std::string shown{text.substr(0, 40)};
  for (char& c : shown) c = c >= ' ' && c <= '~' ? c : '?';
  throw tare::Error{name + " must be a whole number from " + std::to_string(least) +
                    " to 2^63 - 1, not '" + shown + "'"};
}
