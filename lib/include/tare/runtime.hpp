// How tare uses the machine.
#pragma once

#include <string_view>

namespace tare {

/// How many threads ops called from this thread use. It starts as OMP_NUM_THREADS, or else the
/// number of cores, within a container's CPU quota; OMP_THREAD_LIMIT caps it. It is 1 without
/// OpenMP, inside a parallel region, and in the child of a process that had threads when it forked.
int num_threads();

/// Sets that limit, for the calling thread alone. Throws unless `count` is 1 to 1024.
void set_num_threads(int count);

/// The instruction set of the kernels: "avx512", "avx2", "sse2", "neon" or "scalar". It is the best
/// that the CPU has, or the one that TARE_ISA names. Throws if that one is unknown or absent.
std::string_view instruction_set();

}  // namespace tare
