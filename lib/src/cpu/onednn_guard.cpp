#include "onednn_guard.hpp"

#include <unistd.h>

#include <atomic>

#include "lib/parallel.hpp"
#include "lib/pool.hpp"

namespace tare::raw {
namespace {

std::atomic<bool> is_exiting = false;

struct ExitWatch {
  ExitWatch() = default;
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;
  ~ExitWatch() { is_exiting = true; }
};

// The thread_locals of the main thread, which runs this, are destroyed before any static.
[[maybe_unused]] const bool watches_main_thread = [] {
#ifdef __linux__
  if (gettid() != getpid()) return false;  // the library was loaded later, by another thread
#endif
  thread_local const ExitWatch watch;
  return true;
}();

}  // namespace

bool may_call_onednn() {
  static const ExitWatch watch;  // for an exit from another thread
  if (is_exiting) return false;
  return !memory_is_capped() ||
         has_room_for(static_cast<std::size_t>(64 + 16 * Team::largest()) << 20);
}

}  // namespace tare::raw
