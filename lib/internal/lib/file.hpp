#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace tare {

/// Throws, naming the cause, unless `path` is an ordinary file.
std::uintmax_t size_of_file(const std::filesystem::path& path);

/// Writes the pieces to a temporary file beside `path`, syncs it and renames it.
void replace_file(const std::filesystem::path& path, std::span<const std::string_view> pieces);

}  // namespace tare
