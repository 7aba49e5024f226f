#include <algorithm>
#include <atomic>
#include <cstring>
#include <tare/array.hpp>

#include "lib/fail.hpp"
#include "lib/logical_time.hpp"
#include "lib/parallel.hpp"
#include "lib/pool.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

std::atomic<std::uint64_t> now = 0;

}  // namespace

std::uint64_t LogicalTime::tick() { return now.fetch_add(1, std::memory_order_relaxed) + 1; }

Array Array::uninitialized(const Shape& shape, DType dtype) {
  require_valid("array", shape);
  Array array;
  array.buffer_ = allocate_buffer(static_cast<std::size_t>(shape.elements()) * size_of(dtype));
  array.shape_ = shape;
  array.dtype_ = dtype;
  array.allocated_at_ = now.load(std::memory_order_relaxed);
  return array;
}

Array Array::full(const Shape& shape, double value, DType dtype) {
  Array array = uninitialized(shape, dtype);
  with_element(dtype, [&]<class T>(T element) {
    if constexpr (std::is_integral_v<T>) {
      element = Array{std::span{&value, 1}, {}}.to(dtype).span<T>()[0];  // checks the range
    } else {
      element = T(static_cast<Work<T>>(value));
    }
    T* const data = array.writable<T>().data();
    parallel_for(array.size(), 1,
                 [&](Index begin, Index end) { std::fill(data + begin, data + end, element); });
  });
  return array;
}

void* Array::writable_data() {
  if (buffer_.use_count() > 1) {
    std::shared_ptr<void> copy = allocate_buffer(bytes());
    std::memcpy(copy.get(), data(), bytes());
    buffer_ = std::move(copy);
    allocated_at_ = now.load(std::memory_order_relaxed);
  }
  // use_count() is a relaxed load: the writes must follow the reads of an owner that has let go.
  std::atomic_thread_fence(std::memory_order_acquire);
  return buffer_.get();
}

Array Array::reshape(const Shape& shape) const {
  require_defined("reshape", *this);
  Array result = *this;
  result.shape_ = shape;
  const auto free_axis =
      static_cast<int>(std::find(shape.begin(), shape.end(), -1) - shape.begin());
  if (free_axis < shape.rank()) result.shape_[free_axis] = 1;
  bool fits = is_valid(result.shape_);
  if (fits && free_axis < shape.rank()) {
    fits = result.size() != 0;
    if (fits) result.shape_[free_axis] = size() / result.size();
  }
  if (!fits || result.size() != size()) {
    fail("reshape: the {} elements of {} do not make shape {}", size(), shape_, shape);
  }
  return result;
}

double Array::item() const {
  if (size() != 1) fail("item: needs exactly one element, but got {}", describe(*this));
  return with_element(dtype_, [&]<class T>(T) { return static_cast<double>(span<T>()[0]); });
}

void Array::check_count(std::size_t count, const Shape& shape) {
  require_valid("array", shape);
  if (static_cast<Index>(count) != shape.elements()) {
    fail("array: {} values do not make shape {}, which holds {}", count, shape, shape.elements());
  }
}

void Array::refuse_integer(Index value) {
  fail("array: {} does not fit in the integer type asked for", value);
}

void Array::check_dtype(DType wanted) const {
  if (!defined() || dtype_ != wanted) {
    fail("span: asked for {} elements of {}; to_vector converts", wanted, describe(*this));
  }
}

}  // namespace tare
