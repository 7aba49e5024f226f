// The patterns by which `load` skips and renames keys.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tare {

/// Whether the key is the pattern, or starts with it and a dot. A `*` stands for any text.
bool key_matches(std::string_view pattern, std::string_view key);

/// The key with `to` in place of the part that `from` matches, if there is one. `to` has no more
/// stars than `from`, and each takes the text that the corresponding one stood for.
std::optional<std::string> renamed_key(std::string_view from, std::string_view to,
                                       std::string_view key);

}  // namespace tare
