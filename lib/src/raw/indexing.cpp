#include "lib/indexing.hpp"

#include <algorithm>
#include <numeric>

#include "lib/parallel.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

bool only_picks(const AxisMap& map) {
  for (std::size_t i = 0; i + 1 < map.starts.size(); ++i) {
    if (map.starts[i + 1] != i + 1 || map.terms[i].weight != 1) return false;
  }
  return true;
}

// Calls `row(to, from, terms)` for each row of the result; a row is all that lies
// inside the axis, and `from` is the first such row of x.
template <class T, class Row>
Array for_each_row(const Array& x, const AxisMap& map, const Row& row) {
  Shape shape = x.shape();
  shape[map.axis] = map.positions();
  Array result = Array::uninitialized(shape, x.dtype());
  if (result.size() == 0) return result;
  T* const y = static_cast<T*>(result.writable_data());
  const Index inner = shape.elements(map.axis + 1);
  parallel_for(shape.elements(0, map.axis + 1), inner, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const auto position = static_cast<std::size_t>(i % map.positions());
      row(std::span{y + i * inner, static_cast<std::size_t>(inner)},
          static_cast<const T*>(x.data()) + i / map.positions() * map.sources * inner,
          std::span{map.terms}.subspan(map.starts[position],
                                       map.starts[position + 1] - map.starts[position]));
    }
  });
  return result;
}

// Calls `link(offset in the indices, offset in x)`, where x has `size` positions along `axis`.
template <class Link>
void for_each_index(const Array& indices, int axis, Index size, const Link& link) {
  if (indices.size() == 0) return;
  const Index inner = indices.shape().elements(axis + 1);
  const Index block = indices.shape().elements(axis);
  const Index* const chosen = indices.span<Index>().data();
  parallel_for(indices.shape().elements(0, axis), block, [&](Index begin, Index end) {
    for (Index i = begin * block; i < end * block; ++i)
      link(i, (i / block * size + chosen[i]) * inner + i % inner);
  });
}

}  // namespace

AxisMap AxisMap::transposed() const {
  AxisMap result{axis, positions()};
  result.starts.assign(static_cast<std::size_t>(sources) + 1, 0);
  for (const Term& term : terms) ++result.starts[term.source + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  result.terms.resize(terms.size());
  std::vector<std::size_t> next = result.starts;
  for (Index i = 0; i < positions(); ++i) {
    for (std::size_t t = starts[i]; t < starts[i + 1]; ++t)
      result.terms[next[terms[t].source]++] = {i, terms[t].weight};
  }
  return result;
}

Array remap(const Array& x, const AxisMap& map) {
  if (only_picks(map)) {
    return with_bits(x.dtype(), [&]<class T>(T) {
      return for_each_row<T>(x, map, [](std::span<T> to, const T* from, auto terms) {
        std::copy_n(from + terms[0].source * std::ssize(to), to.size(), to.begin());
      });
    });
  }
  const auto mix = [&]<class W>(W) {
    return for_each_row<W>(x.to(dtype_of<W>), map, [](std::span<W> to, const W* from, auto terms) {
      std::fill(to.begin(), to.end(), W{0});
      for (const auto& [source, weight] : terms) {
        const W* const row = from + source * std::ssize(to);
        for (std::size_t i = 0; i < to.size(); ++i) to[i] += static_cast<W>(weight) * row[i];
      }
    });
  };
  return (x.dtype() == DType::f64 ? mix(double{}) : mix(float{})).to(x.dtype());
}

Array gather(const Array& x, int axis, const Array& indices) {
  Array result = Array::uninitialized(indices.shape(), x.dtype());
  with_bits(x.dtype(), [&]<class T>(T) {
    T* const y = static_cast<T*>(result.writable_data());
    for_each_index(indices, axis, x.shape()[axis],
                   [&](Index i, Index at) { y[i] = static_cast<const T*>(x.data())[at]; });
  });
  return result;
}

Array scatter_add(const Array& values, int axis, const Array& indices, Index size) {
  Shape shape = values.shape();
  shape[axis] = size;
  const Array wide = values.to(DType::f64);
  Array result = Array::full(shape, 0, DType::f64);
  double* const totals = result.writable<double>().data();
  const double* const terms = wide.span<double>().data();
  for_each_index(indices, axis, size, [&](Index i, Index at) { totals[at] += terms[i]; });
  return result.to(values.dtype());
}

}  // namespace tare::raw
