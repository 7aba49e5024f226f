// An idle OpenMP thread spins for milliseconds, which is fastest on free cores. On shared ones it
// keeps the thread that it waits for from running. libgomp reads its settings only as it loads, but
// it cuts the spin to 100 turns while it has more threads than cores (see GOMP_SPINCOUNT in its
// manual). So under contention a team of sleeping threads is kept beside the working one.
#include "contention.hpp"

#if defined(_OPENMP) && defined(__linux__)
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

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

// How long the cores that this thread may use have been idle, all together.
std::chrono::nanoseconds idle_time() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return {};
  std::ifstream file{"/proc/stat"};
  long long total = 0;
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    std::istringstream fields{line.substr(3)};
    long long core = 0, user = 0, nice = 0, system = 0, idle = 0;
    if (line[3] != ' ' && fields >> core >> user >> nice >> system >> idle &&
        CPU_ISSET(core, &allowed))
      total += idle;
  }
  return total * (std::chrono::nanoseconds{1s} / sysconf(_SC_CLK_TCK));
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
  thread_local std::optional<std::chrono::nanoseconds> idle_before;
  const Clock::time_point now = Clock::now();
  if (now - sampled < sampling_period || !may_add_sleepers()) return;
  const std::chrono::nanoseconds waited = time_in_run_queue();
  const auto wait = waited - std::exchange(waited_before, waited);
  const bool has_waited = 5 * wait > now - std::exchange(sampled, now);
  // A team also waits while the scheduler has it on one core, and asleep it would stay there. Then
  // another core is idle.
  const auto idle = has_waited ? std::optional{idle_time()} : std::nullopt;
  const auto earlier = std::exchange(idle_before, idle);
  if (!idle || !earlier || 2 * (*idle - *earlier) > wait) return;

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
