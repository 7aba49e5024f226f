#include "lib/elementwise.hpp"

#include <atomic>
#include <numeric>
#include <vector>

#include "../cpu/elementwise_loops.hpp"
#include "../cpu/random_loops.hpp"
#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

// An array like x, of which `fill(begin, count, elements)` writes each range.
template <class Fill>
Array filled_like(const Array& x, Index cost, const Fill& fill) {
  Array y = Array::uninitialized(x.shape(), x.dtype());
  void* const target = y.writable_data();
  parallel_for(x.size(), cost, [&](Index begin, Index end) {
    fill(begin, end - begin, advance(target, begin, x.dtype()));
  });
  return y;
}

const UnaryLoops& unary_loops() {
  static const UnaryLoops& chosen = loops<UnaryLoops>();
  return chosen;
}

const void* elements_from(const Array& x, Index begin) {
  return advance(x.data(), begin, x.dtype());
}

template <class Kernel, class... Inputs>
Array broadcast(const Shape& shape, DType dtype, const Kernel& kernel, const Inputs&... inputs) {
  Array y = Array::uninitialized(shape, dtype);
  const auto view = [&](const Array& x) {
    return View{x.data(), size_of(x.dtype()), dense_strides(x.shape(), shape.rank())};
  };
  LoopNest{shape, {view(y), view(inputs)...}}.run(kernel);
  return y;
}

Shape check_pair(std::string_view op, const Array& a, const Array& b) {
  require_defined(op, a, "the first input");
  require_defined(op, b, "the second input");
  require_same_dtype(op, a, b);
  return broadcast_shapes(op, a.shape(), b.shape());
}

}  // namespace

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int axis = 1; axis <= std::min(a.rank(), b.rank()); ++axis) {
    if (a[-axis] != b[-axis] && a[-axis] != 1 && b[-axis] != 1)
      fail("{}: shapes {} and {} do not broadcast", op, a, b);
    result[-axis] = a[-axis] == 1 ? b[-axis] : a[-axis];
  }
  return result;
}

Array unary(Unary function, const Array& x) {
  if (x.dtype() != DType::i64 || !function.takes_integers) require_floating(function.name, x);
  const auto loop = unary_loops().of[function.position].value;
  return filled_like(x, 1, [&](Index begin, Index count, void* y) {
    loop(function.functor, x.dtype(), elements_from(x, begin), y, count);
  });
}

Array unary_gradient(Unary function, const Array& dy, const Array& at) {
  const auto loop = unary_loops().of[function.position].gradient;
  return filled_like(at, 1, [&](Index begin, Index count, void* dx) {
    loop(function.functor, at.dtype(), elements_from(dy, begin), elements_from(at, begin), dx,
         count);
  });
}

Array binary(std::string_view op, Binary function, const Array& a, const Array& b) {
  static const BinaryLoops& loop = loops<BinaryLoops>();
  const DType dtype = a.dtype();
  if (a.size() == 1 && b.size() == 1 && is_floating(dtype) && dtype == b.dtype()) {
    Array y = Array::uninitialized(a.rank() >= b.rank() ? a.shape() : b.shape(), dtype);
    loop.dense(function, dtype, a.data(), b.data(), const_cast<void*>(y.data()), 1);
    return y;
  }
  const bool picks = function == Binary::minimum || function == Binary::maximum;
  if (picks ? !is_floating(dtype) : dtype == DType::i64 && function <= Binary::mul) {
    const auto kernel = [&](const Block& block) { loop.integer(function, dtype, block); };
    return broadcast(check_pair(op, a, b), dtype, kernel, a, b);
  }
  if (a.defined() && b.defined()) require_same_dtype(op, a, b);
  require_floating(op, a, "the first input");
  require_floating(op, b, "the second input");
  if (a.shape() == b.shape()) {
    return filled_like(a, 1, [&](Index begin, Index count, void* y) {
      loop.dense(function, dtype, elements_from(a, begin), elements_from(b, begin), y, count);
    });
  }
  const auto kernel = [&](const Block& block) { loop.floating(function, dtype, block); };
  return broadcast(broadcast_shapes(op, a.shape(), b.shape()), dtype, kernel, a, b);
}

Array clamp(const Array& x, const Array& low, const Array& high) {
  if (!low.defined()) return binary("clamp", Binary::minimum, x, high);
  if (!high.defined()) return binary("clamp", Binary::maximum, x, low);
  const Shape shape = broadcast_shapes("clamp", check_pair("clamp", x, low), high.shape());
  const auto kernel = [&](const Block& block) { loops<BinaryLoops>().clamp(x.dtype(), block); };
  return broadcast(shape, x.dtype(), kernel, x, low, high);
}

Array compare(std::string_view op, Comparison comparison, const Array& a, const Array& b) {
  const Shape shape = check_pair(op, a, b);
  const DType dtype = size_of(a.dtype()) == 2 ? DType::f32 : a.dtype();
  const auto kernel = [&](const Block& block) {
    loops<BinaryLoops>().compare(comparison, dtype, block);
  };
  return broadcast(shape, DType::boolean, kernel, a.to(dtype), b.to(dtype));
}

Array where(const Array& condition, const Array& a, const Array& b) {
  if (!condition.defined() || condition.dtype() != DType::boolean)
    fail("where: the condition is {}, not boolean", describe(condition));
  const Shape shape = broadcast_shapes("where", condition.shape(), check_pair("where", a, b));
  const auto kernel = [&](const Block& block) {
    loops<BinaryLoops>().where(size_of(a.dtype()), block);
  };
  return broadcast(shape, a.dtype(), kernel, condition, a, b);
}

Array dropout(const Array& x, double p, const RandomStream& stream) {
  return filled_like(x, 4, [&](Index begin, Index count, void* y) {
    loops<RandomLoops>().dropout(stream, begin, count, p, x.dtype(), elements_from(x, begin), y);
  });
}

bool all_finite(const Array& x) {
  if (!is_floating(x.dtype())) return true;
  std::atomic<bool> are_finite = true;
  parallel_for(x.size(), 1, [&](Index begin, Index end) {
    if (!loops<ArrayLoops>().all_finite(x.dtype(), elements_from(x, begin), end - begin))
      are_finite = false;
  });
  return are_finite;
}

double sum_of_squares(const Array& x, double scale) {
  std::vector<double> sums(divide_up(x.size(), elements_per_thread));
  parallel_for(std::ssize(sums), elements_per_thread, [&](Index first, Index last) {
    for (Index part = first; part < last; ++part) {
      const Index begin = part * elements_per_thread;
      sums[part] = loops<ArrayLoops>().sum_of_squares(
          x.dtype(), elements_from(x, begin), std::min(elements_per_thread, x.size() - begin),
          scale);
    }
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace tare::raw
