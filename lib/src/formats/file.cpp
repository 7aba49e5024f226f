#include "lib/file.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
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

void remove_stale_temporaries(const fs::path& folder) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator{folder, error}) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(".tare-") && name.ends_with(".tmp")) fs::remove(entry.path(), error);
  }
}

void replace_file(const fs::path& path, std::span<const std::string_view> pieces) {
  std::error_code error;
  fs::path target = path;
  if (fs::exists(path, error)) {
    if (!fs::is_regular_file(path, error)) {
      fail("{}: cannot be written: it is not an ordinary file", path.string());
    }
    target = fs::canonical(path, error);  // through a link, not over it
  }
  static std::atomic<int> written;
  const fs::path temporary =
      target.parent_path() / fmt::format(".tare-{}-{}.tmp", getpid(), written++);

  std::FILE* const file = std::fopen(temporary.c_str(), "wb");
  bool ok = file != nullptr;
  for (const std::string_view piece : pieces) {
    ok = ok && std::fwrite(piece.data(), 1, piece.size(), file) == piece.size();
  }
  ok = ok && std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  if (file != nullptr) ok = std::fclose(file) == 0 && ok;
  if (ok && std::rename(temporary.c_str(), target.c_str()) == 0) return;

  const std::string cause = std::generic_category().message(errno);
  fs::remove(temporary, error);
  fail("{}: cannot be written: {}", path.string(), cause);
}

}  // namespace tare
