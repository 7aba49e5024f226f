#include <atomic>
#include <cmath>
#include <utility>

#include "../cpu/reduce_loops.hpp"
#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/reductions.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

// Reduces the neighbouring axes `first` to `last - 1` into f64.
Array reduce_run(Reduction function, const Array& x, int first, int last) {
  const DType dtype = x.dtype();
  const Index outer = x.shape().elements(0, first);
  const Index count = x.shape().elements(first, last);
  const Index inner = x.shape().elements(last);
  Shape shape = x.shape();
  for (int axis = first; axis < last; ++axis) shape[axis] = 1;
  Array result = Array::uninitialized(shape, DType::f64);
  double* const results = result.writable<double>().data();
  const auto& loop = loops<ReduceLoops>();
  parallel_for(outer * inner, count, [&](Index next, Index end) {
    if (inner == 1) {
      return loop.rows(function, dtype, advance(x.data(), next * count, dtype), end - next, count,
                       results + next);
    }
    while (next < end) {
      const Index length = std::min(inner - next % inner, end - next);
      loop.columns(function, dtype,
                   advance(x.data(), next / inner * count * inner + next % inner, dtype), count,
                   length, inner, results + next);
      next += length;
    }
  });
  return result;
}

}  // namespace

Shape reduced_shape(std::string_view op, const Shape& shape, const Axes& axes, bool keepdim) {
  std::array<bool, Shape::max_rank> reduced{};
  for (const Index axis : axes) {
    if (std::exchange(reduced[resolve_axis(op, axis, shape)], true)) {
      fail("{}: axes {} name an axis of shape {} twice", op, axes, shape);
    }
  }
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool stays = axes.rank() > 0 && !reduced[axis];
    if (stays || keepdim) result.push_back(stays ? shape[axis] : 1);
  }
  return result;
}

Array reduce(std::string_view op, Reduction function, const Array& x, const Axes& axes) {
  require_floating(op, x);
  const Shape shape = reduced_shape(op, x.shape(), axes, true);
  if (x.size() == 0 && shape.elements() > 0 &&
      (function == Reduction::max || function == Reduction::min)) {
    fail("{}: there are no elements along axes {} of shape {}", op, axes, x.shape());
  }
  // Axes that are not neighbours take a pass each; all but the first are over little data.
  Array result = x;
  for (int last = x.rank(); last > 0; --last) {
    if (shape[last - 1] == x.shape()[last - 1]) continue;
    int first = last - 1;
    while (first > 0 && shape[first - 1] == 1) --first;
    result = reduce_run(function, result, first, last);
    last = first + 1;
  }
  if (function == Reduction::mean && result.dtype() == DType::f64 && result.size() > 0) {
    const Index count = x.size() / result.size();
    for (double& value : result.writable<double>()) value /= static_cast<double>(count);
  }
  return result.to(x.dtype());
}

Array place_of(Reduction extreme, const Array& rows) {
  const Index count = rows.shape()[1];
  Array result = Array::uninitialized({rows.shape()[0]}, DType::i64);
  Index* const places = result.writable<Index>().data();
  with_element(rows.dtype(), [&]<class T>(T) {
    parallel_for(result.size(), count, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const T* const values = rows.span<T>().data() + i * count;
        Index best = 0;
        for (Index j = 1; j < count && !std::isnan(static_cast<double>(values[best])); ++j) {
          if (!(extreme == Reduction::max ? values[j] <= values[best] : values[j] >= values[best]))
            best = j;
        }
        places[i] = best;
      }
    });
  });
  return result;
}

}  // namespace tare::raw
