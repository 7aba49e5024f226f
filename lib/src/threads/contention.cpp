// An idle OpenMP thread spins for milliseconds, which is fastest on free cores. On shared ones it
// keeps the thread that it waits for from running. libgomp reads its settings only as it loads, but
// it cuts the spin to 100 turns while it has more threads than cores (see GOMP_SPINCOUNT in its
// manual). So under contention a team of sleeping threads is kept beside the working one.
#include "contention.hpp"

#if defined(_OPENMP) && defined(__linux__)
#include <omp.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <thread>

#include "lib/pool.hpp"

namespace tare {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto sampling_period = 40ms;
constexpr auto calm_period = 500ms;
constexpr int most_sleepers = 64;

std::atomic<Clock::time_point> last_contention;
std::atomic<bool> has_sleepers = false;

// How long this thread has been ready to run but had no core.
std::chrono::nanoseconds time_in_run_queue() {
  long long running = 0;
  long long waiting = 0;
  std::ifstream{"/proc/thread-self/schedstat"} >> running >> waiting;
  return std::chrono::nanoseconds{waiting};
}

// The team lives as long as the thread that formed it.
void keep_sleepers(int count) {
  omp_set_dynamic(0);
  std::atomic<int> started = 0;  // an empty region would be optimized away
#pragma omp parallel num_threads(count)
  ++started;
  while (Clock::now() < last_contention.load() + calm_period)
    std::this_thread::sleep_until(last_contention.load() + calm_period);
  has_sleepers = false;
}

// Not against the user's own setting, nor where a new thread's stack may end the program.
bool may_add_sleepers() {
  static const bool may = std::getenv("OMP_WAIT_POLICY") == nullptr &&
                          std::getenv("GOMP_SPINCOUNT") == nullptr && !memory_is_capped();
  return may;
}

}  // namespace

void watch_for_contention(int size) {
  thread_local Clock::time_point sampled;
  thread_local std::chrono::nanoseconds waited_before;
  const Clock::time_point now = Clock::now();
  if (now - sampled < sampling_period || !may_add_sleepers()) return;
  const std::chrono::nanoseconds waited = time_in_run_queue();
  const bool is_contended = 5 * (waited - waited_before) > now - sampled;
  sampled = now;
  waited_before = waited;
  if (!is_contended) return;

  last_contention = now;
  const int sleepers = omp_get_num_procs() - size + 2;
  if (sleepers < 2 || sleepers > most_sleepers || has_sleepers.exchange(true)) return;
  try {
    std::thread{keep_sleepers, sleepers}.detach();
  } catch (const std::system_error&) {
    has_sleepers = false;  // it is only slower without them
  }
}

}  // namespace tare
#else
void tare::watch_for_contention(int /*size*/) {}
#endif
