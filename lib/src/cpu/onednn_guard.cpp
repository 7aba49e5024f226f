#include "onednn_guard.hpp"

#include <unistd.h>

#include <atomic>
#include <dnnl.hpp>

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

bool onednn_has_bf16_instructions() {
  // An instruction set's code has the bits of all those that it includes.
  constexpr auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

}  // namespace tare::raw
