#include "lib/remap.hpp"

#include <algorithm>
#include <numeric>

#include "../cpu/remap_loops.hpp"
#include "../cpu/transpose.hpp"
#include "lib/indexing.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/pool.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

// The source of each position, if the map does nothing but pick; else `Array{}`.
Array picked_by(const AxisMap& map) {
  std::vector<Index> sources;
  for (std::size_t i = 0; i + 1 < map.starts.size(); ++i) {
    if (map.starts[i + 1] != i + 1 || map.terms[i].weight != 1) return {};
    sources.push_back(map.terms[i].source);
  }
  return Array{sources, {sources.size()}};
}

// The loop's lanes run along what lies inside the axis. Where that is short, as along the width of
// an NCHW image, a group of outer positions is transposed in cache to lie inside too.
template <class W>
void mix_transposed(const Mix& map, Index outer, const W* x, W* y) {
  const Index in = map.sources * map.inner;
  const Index out = map.positions * map.inner;
  const Index group = std::min<Index>(outer, in + out <= 256 ? 32 : 16);
  const auto loop = loops<RemapLoops>().mix;
  parallel_for(outer, 2 * (in + out), [&](Index begin, Index end) {
    const std::shared_ptr<void> scratch = allocate_buffer((in + out) * group * sizeof(W));
    W* const source = static_cast<W*>(scratch.get());
    W* const target = source + in * group;
    Mix wide = map;
    for (Index first = begin; first < end; first += group) {
      const Index count = std::min(group, end - first);
      wide.inner = map.inner * count;
      transpose(x + first * in, in, source, count, count, in);
      loop(wide, 0, map.positions, source, target);
      transpose(target, count, y + first * out, out, out, count);
    }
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
  if (const Array sources = picked_by(map); sources.defined())
    return index_select("remap", x, map.axis, sources);
  const DType dtype = work_dtype(x.dtype());
  if (x.dtype() != dtype) return remap(x.to(dtype), map).to(x.dtype());

  Shape shape = x.shape();
  shape[map.axis] = map.positions();
  Array y = Array::uninitialized(shape, dtype);
  if (y.size() == 0) return y;
  void* const to = y.writable_data();
  const Index outer = shape.elements(0, map.axis);
  const Mix mix{map.terms.data(),
                map.starts.data(),
                map.sources,
                map.positions(),
                shape.elements(map.axis + 1),
                dtype};
  if (mix.inner < 8 && outer >= 8) {
    dtype == DType::f64
        ? mix_transposed(mix, outer, x.span<double>().data(), static_cast<double*>(to))
        : mix_transposed(mix, outer, x.span<float>().data(), static_cast<float*>(to));
  } else {
    const auto loop = loops<RemapLoops>().mix;
    parallel_for(outer * mix.positions, mix.inner * (1 + std::ssize(map.terms) / mix.positions),
                 [&](Index begin, Index end) { loop(mix, begin, end, x.data(), to); });
  }
  return y;
}

}  // namespace tare::raw
