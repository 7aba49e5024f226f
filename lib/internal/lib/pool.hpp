// Memory is kept for reuse: page faults on a fresh buffer cost more than most kernels do, and
// malloc costs more than an op on one element.
#pragma once

#include <cstddef>
#include <memory>

namespace tare {

/// Blocks from this size on are mapped, and pooled for all threads. Each thread keeps smaller ones.
inline constexpr std::size_t large_block = std::size_t{32} << 10;

/// A block that is aligned as malloc's are, or to 64 bytes if it is large. Any thread may give it
/// back, with the same size.
void* take_block(std::size_t bytes);
void give_back_block(void* block, std::size_t bytes) noexcept;

/// For containers that live as briefly as an op or a tape.
template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class Other>
  PoolAllocator(const PoolAllocator<Other>& /*other*/) {}

  // NOLINTBEGIN(bugprone-sizeof-expression): T may be a pointer
  T* allocate(std::size_t count) { return static_cast<T*>(take_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { give_back_block(block, count * sizeof(T)); }
  // NOLINTEND(bugprone-sizeof-expression)
  bool operator==(const PoolAllocator&) const = default;
};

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
