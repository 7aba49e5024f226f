#include "lib/file.hpp"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "lib/fail.hpp"

namespace tare {

namespace fs = std::filesystem;

std::uintmax_t size_of_file(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) fail("{}: cannot be read: {}", path.string(), error.message());
  return size;
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (!error && access(path.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  if (error) fail("{}: cannot be written: {}", path.string(), error.message());
}

std::ifstream open_file(const fs::path& path) {
  std::ifstream in{path, std::ios::binary};
  if (!in) fail("{}: cannot be read: {}", path.string(), std::generic_category().message(errno));
  return in;
}

std::string read_file(const fs::path& path) {
  const std::uintmax_t size = size_of_file(path);
  if (size > std::uintmax_t{1} << 31)
    fail("{}: it has {} bytes; the limit is 2 GiB", path.string(), size);
  std::string bytes;
  try {
    bytes.resize(size);
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory for its {} bytes", path.string(), size);
  }
  if (!open_file(path).read(bytes.data(), std::ssize(bytes)))
    fail("{}: reading it failed", path.string());
  return bytes;
}

}  // namespace tare
