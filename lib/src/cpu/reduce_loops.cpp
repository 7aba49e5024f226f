#include "reduce_loops.hpp"
#include "lib/wide.hpp"
#include "nan.hpp"

namespace tare::simd {
namespace {

using raw::Reduction;

// Calls `body(start, merge)`, where `merge` takes vectors. A NaN on either side wins.
template <class Body>
void with_reduction(Reduction reduction, const Body& body) {
  using V = Vec<double>;
  constexpr double infinity = __builtin_inf();
  switch (reduction) {
    case Reduction::max:
      return body(-infinity, [](V a, V b) { return select(is_nan(b), b, select(b > a, b, a)); });
    case Reduction::min:
      return body(infinity, [](V a, V b) { return select(is_nan(b), b, select(b < a, b, a)); });
    default:
      return body(0.0, [](V a, V b) { return a + b; });
  }
}

template <class W, class Merge>
Wide<W> merged(const Wide<W>& a, const Wide<W>& b, Merge merge) {
  return Wide<W>::from([&](Index i) { return merge(a.part[i], b.part[i]); });
}

template <class T, class Merge>
double reduce_row(const T* x, Index length, double start, Merge merge) {
  using W = Work<T>;
  Wide<W> total = Wide<W>::all(start);
  for_each_vector<W>(length, [&](Index i, auto extent) {
    total = merged(total, widen(pad(load(x + i, extent), splat<Vec<W>>(start), extent)), merge);
  });
  double values[lanes<W>];
  total.write(values);
  Vec<double> result(start);
  for (const double value : values) result = merge(result, Vec<double>(value));
  store_lanes(values, result);
  return values[0];
}

[[gnu::flatten]] void rows(Reduction reduction, DType dtype, const void* x, Index count,
                           Index length, double* results) {
  with_floating(dtype, [&]<class T>(T) {
    with_reduction(reduction, [&](double start, auto merge) {
      for (Index row = 0; row < count; ++row) {
        results[row] = reduce_row(static_cast<const T*>(x) + row * length, length, start, merge);
      }
    });
  });
}

template <class T, class Merge>
void reduce_columns(const T* x, Index count, Index length, Index stride, double* results,
                    double start, Merge merge) {
  using W = Work<T>;
  constexpr Index band = 16;  // rows at a time, to stay close to memory order
  for (Index i = 0; i < length; ++i) results[i] = start;
  for (Index first = 0; first < count; first += band) {
    const Index last = first + band < count ? first + band : count;
    for_each_vector<W>(length, [&](Index i, auto extent) {
      Wide<W> total = Wide<W>::all(start);
      for (Index row = first; row < last; ++row) {
        total = merged(total, load_wide(x + row * stride + i, extent), merge);
      }
      for_each_vector<double>(length - i < lanes<W> ? length - i : lanes<W>, [&](Index j,
                                                                                 auto part) {
        double* const result = results + i + j;
        store(result, merge(load(result, part), total.part[j == 0 ? 0 : total.parts - 1]), part);
      });
    });
  }
}

[[gnu::flatten]] void columns(Reduction reduction, DType dtype, const void* x, Index count,
                              Index length, Index stride, double* results) {
  with_floating(dtype, [&]<class T>(T) {
    with_reduction(reduction, [&](double start, auto merge) {
      reduce_columns(static_cast<const T*>(x), count, length, stride, results, start, merge);
    });
  });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::ReduceLoops&
tare::compiled_loops<tare::raw::ReduceLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::ReduceLoops table{simd::rows, simd::columns};
  return table;
}
