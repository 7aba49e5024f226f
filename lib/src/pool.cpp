#include "lib/pool.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "lib/fail.hpp"
#include "lib/lifetime.hpp"
#include "lib/text.hpp"

#ifdef __linux__
#include <sys/mman.h>
#include <sys/resource.h>
#endif

// AddressSanitizer is told which part of a block is in use. Without it these macros do nothing.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(data, bytes)
#endif

namespace tare {
namespace {

constexpr std::size_t alignment = 64;
constexpr std::size_t smallest_pooled = std::size_t{32} << 10;  // malloc reuses smaller ones well
constexpr std::size_t huge_page = std::size_t{2} << 20;
constexpr std::size_t most_bytes_kept = std::size_t{1} << 30;
constexpr std::size_t most_blocks_kept = 1024;

struct Block {
  void* data;
  std::size_t bytes;
};

[[noreturn]] void out_of_memory(std::size_t bytes) {
  fail("array: out of memory for {}", bytes_text(bytes));
}

// Large blocks are mapped, not malloc'ed, so that one dropped from the pool leaves the process.
// Null if the system refuses.
void* acquire(std::size_t bytes) {
#ifdef __linux__
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  if (bytes >= huge_page) madvise(data, bytes, MADV_HUGEPAGE);
  return data;
#else
  return std::aligned_alloc(alignment, bytes);
#endif
}

void release(Block block) {
  ASAN_UNPOISON_MEMORY_REGION(block.data, block.bytes);
#ifdef __linux__
  munmap(block.data, block.bytes);
#else
  std::free(block.data);
#endif
}

bool has_memory_limit() {
#ifdef __linux__
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) return true;
  }
#endif
  return false;
}

// Eight sizes to each doubling, so that near sizes share blocks and little is wasted.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::bit_floor(bytes) / 8;
  return (bytes + step - 1) / step * step;
}

class Pool {
 public:
  // Blocks come back in destructors, which must not run out of memory.
  Pool() { kept_.reserve(most_blocks_kept + 1); }

  Block take(std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    // The newest is the likeliest to be in cache.
    const auto found = std::find_if(kept_.rbegin(), kept_.rend(),
                                    [&](const Block& block) { return block.bytes == bytes; });
    Block block{};
    if (found != kept_.rend()) {
      block = *found;
      kept_.erase(std::next(found).base());
      usage_.kept -= bytes;
    } else {
      // All that the pool holds stays within twice the most that was ever in use.
      const std::size_t needed = usage_.in_use + bytes;
      trim(2 * std::max(peak_, needed) - needed);
      block = acquire_at_any_cost(bytes);
      if (block.data == nullptr) out_of_memory(bytes);
    }
    usage_.in_use += bytes;
    peak_ = std::max(peak_, usage_.in_use);
    return block;
  }

  void give_back(Block block) noexcept {
    const std::lock_guard lock{mutex_};
    usage_.in_use -= block.bytes;
    usage_.kept += block.bytes;
    ASAN_POISON_MEMORY_REGION(block.data, block.bytes);
    kept_.push_back(block);
    trim(most_bytes_kept);
  }

  PoolUsage usage() {
    const std::lock_guard lock{mutex_};
    return usage_;
  }

 private:
  Block acquire_at_any_cost(std::size_t bytes) {
    if (void* const data = acquire(bytes)) return {data, bytes};
    trim(0);
    return {acquire(bytes), bytes};
  }

  void trim(std::size_t limit) {
    while (usage_.kept > limit || kept_.size() > most_blocks_kept) {
      usage_.kept -= kept_.front().bytes;
      release(kept_.front());
      kept_.erase(kept_.begin());
    }
  }

  std::mutex& mutex_ = fork_safe_mutex<Pool>();
  std::vector<Block> kept_;  // oldest first
  PoolUsage usage_;
  std::size_t peak_ = 0;
};

// Puts a small buffer behind its reference count, so that both take one call of malloc. It aligns
// by hand, since the aligned allocators bypass malloc's per-thread cache.
template <class T>
struct WithBuffer {
  using value_type = T;

  WithBuffer(std::size_t size, void** result) : bytes{size}, buffer{result} {}
  template <class Other>
  WithBuffer(const WithBuffer<Other>& other) : WithBuffer{other.bytes, other.buffer} {}

  T* allocate(std::size_t count) {
    std::size_t space = bytes + alignment;
    T* const block = static_cast<T*>(std::malloc(count * sizeof(T) + space));
    if (block == nullptr) out_of_memory(bytes);
    *buffer = block + count;
    std::align(alignment, bytes, *buffer, space);
    ASAN_POISON_MEMORY_REGION(static_cast<char*>(*buffer) + bytes, space - bytes);
    return block;
  }
  void deallocate(T* block, std::size_t /*count*/) { std::free(block); }
  bool operator==(const WithBuffer&) const = default;

  std::size_t bytes;
  void** buffer;
};

// Never destroyed: a static array of the user's may outlive any static of ours.
Pool& pool() {
  static Pool* const instance = new Pool;
  return *instance;
}

}  // namespace

std::shared_ptr<void> allocate_buffer(std::size_t bytes) {
  if (bytes < smallest_pooled) {
    void* data = nullptr;
    auto owner = std::allocate_shared<char>(WithBuffer<char>{bytes, &data});
    return {std::move(owner), data};
  }
  const Block block = pool().take(size_class(bytes));
  ASAN_POISON_MEMORY_REGION(block.data, block.bytes);
  ASAN_UNPOISON_MEMORY_REGION(block.data, bytes);
  return {block.data, [block](void*) { pool().give_back(block); }};
}

bool memory_is_capped() {
  static const bool is_capped = has_memory_limit();
  return is_capped;
}

bool has_room_for(std::size_t bytes) {
  const Block probe{acquire(bytes), bytes};
  if (probe.data != nullptr) release(probe);
  return probe.data != nullptr;
}

PoolUsage pool_usage() { return pool().usage(); }

}  // namespace tare
