#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "lib/pool.hpp"

namespace tare {

/// A list of known length that needs no allocation up to `usual` elements, as most ops have.
template <class T, std::size_t usual>
class ShortList {
 public:
  explicit ShortList(std::size_t length)
      : data_{length > usual ? PoolAllocator<T>{}.allocate(length) : few},
        length_{static_cast<std::uint32_t>(length)} {}
  ShortList(const ShortList&) = delete;
  ShortList& operator=(const ShortList&) = delete;
  ~ShortList() {
    std::destroy_n(data_, size_);
    if (data_ != few) PoolAllocator<T>{}.deallocate(data_, length_);
  }

  /// Appends what `make` returns, with no copy; at most as often as the length allows.
  template <class Make>
  void append(const Make& make) {
    new (data_ + size_) T(make());
    ++size_;
  }

  std::size_t size() const { return size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](std::size_t i) const { return data_[i]; }

 private:
  union {
    T few[usual];
  };
  T* data_;
  std::uint32_t length_;
  std::uint32_t size_ = 0;
};

}  // namespace tare
