// Element-wise ops on masks and integers, which need no SIMD kernel of their own.
#include "lib/elementwise.hpp"
#include "lib/fail.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

// An input spread over the result; a single element is not copied.
template <class T>
struct Spread {
  Array array;
  Index step;
  const T* data = static_cast<const T*>(array.data());

  Spread(const Array& x, const Shape& shape)
      : array{x.size() == 1 ? x : broadcast_to(x, shape)}, step{x.size() == 1 ? 0 : 1} {}
};

template <class To, class Function, class... From>
Array map(const Shape& shape, DType dtype, const Function& function,
          const Spread<From>&... inputs) {
  Array result = Array::uninitialized(shape, dtype);
  To* const y = static_cast<To*>(result.writable_data());
  parallel_for(result.size(), 1, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) y[i] = function(inputs.data[i * inputs.step]...);
  });
  return result;
}

Shape check_pair(std::string_view op, const Array& a, const Array& b) {
  require_defined(op, a, "the first input");
  require_defined(op, b, "the second input");
  require_same_dtype(op, a, b);
  return broadcast_shapes(op, a.shape(), b.shape());
}

}  // namespace

Array integer_arithmetic(std::string_view op, Binary function, const Array& a, const Array& b) {
  using Bits = std::uint64_t;
  const Shape shape = check_pair(op, a, b);
  const auto combine = [function](Bits x, Bits y) {
    return function == Binary::add ? x + y : function == Binary::sub ? x - y : x * y;
  };
  return map<Bits>(shape, DType::i64, combine, Spread<Bits>{a, shape}, Spread<Bits>{b, shape});
}

Array compare(std::string_view op, Comparison comparison, const Array& a, const Array& b) {
  const Shape shape = check_pair(op, a, b);
  return with_element(a.dtype(), [&]<class T>(T) {
    const auto holds = [comparison](T x, T y) {
      if (comparison == Comparison::not_equal) return x != y;
      return (comparison != Comparison::equal && x < y) ||
             (comparison != Comparison::less && x == y);
    };
    return map<bool>(shape, DType::boolean, holds, Spread<T>{a, shape}, Spread<T>{b, shape});
  });
}

Array where(const Array& condition, const Array& a, const Array& b) {
  if (!condition.defined() || condition.dtype() != DType::boolean)
    fail("where: the condition is {}, not boolean", describe(condition));
  const Shape shape = broadcast_shapes("where", condition.shape(), check_pair("where", a, b));
  return with_bits(a.dtype(), [&]<class T>(T) {
    return map<T>(
        shape, a.dtype(), [](bool first, T x, T y) { return first ? x : y; },
        Spread<bool>{condition, shape}, Spread<T>{a, shape}, Spread<T>{b, shape});
  });
}

}  // namespace tare::raw
