// Arrays in files. docs/limits.md gives the limits.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <tare/array.hpp>

namespace tare {

/// What a safetensors file holds.
struct Safetensors {
  std::map<std::string, Array> arrays{};
  std::map<std::string, std::string> metadata{};
};

/// Throws if the file is missing, cut off, of another format, or holds a dtype that tare lacks.
Safetensors read_safetensors(const std::filesystem::path& path);

/// Writes under a temporary name and renames, so a failure leaves an older file whole.
void write_safetensors(const Safetensors& contents, const std::filesystem::path& path);

/// The same two on bytes in memory.
Safetensors decode_safetensors(std::span<const std::byte> bytes);
std::vector<std::byte> encode_safetensors(const Safetensors& contents);

/// NumPy's files: one array, or a zip of them by name. Integers other than u8 become i64. Throws if
/// the file is missing, cut off, damaged, or holds text, objects or complex numbers.
Array read_npy(const std::filesystem::path& path);
std::map<std::string, Array> read_npz(const std::filesystem::path& path);

/// Written as `write_safetensors` writes. Throws on bf16, which NumPy lacks.
void write_npy(const Array& array, const std::filesystem::path& path);
void write_npz(const std::map<std::string, Array>& arrays, const std::filesystem::path& path);

/// Reads an IDX file (MNIST's format), plain or gzipped. Signed integers become i64.
/// Throws if it is missing, cut off, damaged or of another format.
Array read_idx(const std::filesystem::path& path);

}  // namespace tare
