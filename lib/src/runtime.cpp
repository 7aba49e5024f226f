#include <cstdlib>
#include <exception>
#include <mutex>
#include <tare/runtime.hpp>

#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace tare {

int num_threads() {
#ifdef _OPENMP
  return omp_in_parallel() != 0 ? 1 : omp_get_max_threads();
#else
  return 1;
#endif
}

void set_num_threads(int count) {
  if (count < 1 || count > 1024) fail("set_num_threads: {} is not from 1 to 1024", count);
#ifdef _OPENMP
  omp_set_num_threads(count);
#endif
}

void run_tasks(int count, void (*task)(void*, int), void* argument) {
  if (count == 1) return task(argument, 0);
  std::exception_ptr failure;
  std::mutex mutex;
  // The whole team even for fewer tasks: libgomp ends and restarts threads when its size changes.
#ifdef _OPENMP
#pragma omp parallel for schedule(static, 1)
#endif
  for (int i = 0; i < count; ++i) {
    try {
      task(argument, i);
    } catch (...) {
      const std::lock_guard lock{mutex};
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

Isa required_isa() {
  if (const auto isa = chosen_isa()) return *isa;
  std::string available;
  for (int isa = 0; isa < static_cast<int>(std::size(isa_names)); ++isa) {
    if (is_available(static_cast<Isa>(isa))) available += fmt::format(" {}", isa_names[isa]);
  }
  const char* forced = std::getenv("TARE_ISA");
  fail("TARE_ISA: '{}' is not an instruction set of this CPU, which has:{}",
       forced != nullptr ? forced : "", available);
}

std::string_view instruction_set() { return isa_names[static_cast<int>(required_isa())]; }

}  // namespace tare
