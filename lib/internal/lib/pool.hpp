// Large buffers are kept for reuse: page faults on a fresh one cost more than most kernels do.
#pragma once

#include <cstddef>
#include <memory>

namespace tare {

/// A 64-byte aligned buffer that goes back to the pool with its last owner.
std::shared_ptr<void> allocate_buffer(std::size_t bytes);

/// Whether the address space had a cap when this was first asked.
bool memory_is_capped();

/// Whether so many bytes could be allocated now.
bool has_room_for(std::size_t bytes);

/// Bytes in large buffers.
struct PoolUsage {
  std::size_t in_use = 0;
  std::size_t kept = 0;
};

PoolUsage pool_usage();

}  // namespace tare
