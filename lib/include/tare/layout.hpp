#pragma once

#include <cstdint>
#include <string_view>

namespace tare {

/// Where the channels stand, at any rank: second, or last. Weights are the same for both.
enum class Layout : std::uint8_t { nchw, nhwc };

/// "nchw" or "nhwc".
constexpr std::string_view name_of(Layout layout) {
  return layout == Layout::nchw ? "nchw" : "nhwc";
}

}  // namespace tare
