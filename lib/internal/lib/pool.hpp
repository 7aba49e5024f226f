// Large buffers are kept for reuse: page faults on a fresh one cost more than most kernels do.
#pragma once

#include <cstddef>
#include <memory>

namespace tare {

/// A 64-byte aligned buffer that goes back to the pool with its last owner.
std::shared_ptr<void> allocate_buffer(std::size_t bytes);

/// To be asked before oneDNN is called, which crashes if it cannot allocate. False where a cap on
/// the address space leaves no room for its code and for each thread's buffers.
bool has_room_for_onednn();

/// Bytes in large buffers.
struct PoolUsage {
  std::size_t in_use = 0;
  std::size_t kept = 0;
};

PoolUsage pool_usage();

}  // namespace tare
