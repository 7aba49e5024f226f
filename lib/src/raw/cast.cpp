#include <limits>

#include "../cpu/elementwise_loops.hpp"
#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To>) {
    if constexpr (!std::is_same_v<To, Index> || !std::is_integral_v<From>) {
      const auto wide = static_cast<double>(value);
      constexpr auto top = static_cast<double>(std::numeric_limits<To>::max()) + 1;
      if (!(wide < top && (std::is_signed_v<To> ? wide >= -top : wide > -1))) {
        fail("to: {} does not fit in {}", wide, dtype_of<To>);
      }
    }
    return static_cast<To>(value);
  } else {
    return To(static_cast<Work<To>>(value));
  }
}

bool works_in_f32(DType dtype) { return is_floating(dtype) && dtype != DType::f64; }

}  // namespace

Array Array::to(DType dtype) const {
  require_defined("to", *this);
  if (dtype == dtype_) return *this;
  Array result = uninitialized(shape_, dtype);
  void* const target = result.writable_data();
  parallel_for(size(), 1, [&](Index begin, Index end) {
    const void* const x = advance(data(), begin, dtype_);
    void* const y = advance(target, begin, dtype);
    if (works_in_f32(dtype_) && works_in_f32(dtype)) {
      return loops<raw::ElementwiseLoops>().convert(dtype_, x, dtype, y, end - begin);
    }
    with_element(dtype_, [&]<class From>(From) {
      with_element(dtype, [&]<class To>(To) {
        const auto* const from = static_cast<const From*>(x);
        std::transform(from, from + (end - begin), static_cast<To*>(y),
                       [](From value) { return convert<To>(value); });
      });
    });
  });
  return result;
}

}  // namespace tare
