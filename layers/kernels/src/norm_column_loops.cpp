// Statistics down columns: the channels of NHWC, one in each lane.
#include "norm_formulas.hpp"

namespace tare::simd {
namespace {

// Calls `body(channel, extent, formula, rows)` for each vector of channels and band of rows, where
// `rows(visit)` calls `visit(offset in the block, offset to prefetch)`. The coefficients stay in
// registers down a band. The hardware does not foresee that order, so each loop prefetches a band
// further on, in memory order if the rows have no gaps.
template <class T, class W, class Body>
void for_each_column(const Block<W>& block, bool may_repeat, const Body& body) {
  const Index stride = block.stride;
  const Index bytes = stride * Index{sizeof(T)};
  // More rows of a wide block would compete for the same few lines of the cache.
  const Index height = bytes > 1024 ? 4 : bytes > 256 ? 8 : kernels::short_sum;
  const Index ahead = height * stride < 512 ? 512 : height * stride;
  const bool is_dense = stride == block.channels;
  const Index step = is_dense ? lanes<W> : stride;
  for (Index top = 0; top < block.positions; top += height) {
    const Index bottom = top + height < block.positions ? top + height : block.positions;
    cover_with_vectors<W>(block.channels, may_repeat, [&](Index c, auto extent) {
      const auto formula = Formula<Vec<W>>::from(
          block.coefficients, [&](const W* values) { return load(values + c, extent); });
      body(c, extent, formula, [&](const auto& visit) {
        Index next = top * stride + ahead + (is_dense ? c * height : c);
        for (Index i = top * stride + c; i < bottom * stride; i += stride, next += step)
          visit(i, next);
      });
    });
  }
}

// Adds to each channel's two sums what `add(sums, formula, deviation, offset, next, extent)` finds.
template <class T, bool is_short, class W, class Add>
void sum_columns(const Block<W>& block, const Add& add) {
  for_each_column<T>(block, false, [&](Index c, auto extent, const auto& f, auto rows) {
    const Deviation<W> deviation{f.centre};
    const auto add_rows = [&](auto& sums) {
      rows([&](Index i, Index next) { add(sums, f, deviation, i, next, extent); });
    };
    Sums<W> sums{Wide<W>::read(block.first + c), Wide<W>::read(block.second + c)};
    if constexpr (is_short) {
      ShortSums band;
      add_rows(band);
      band.add_to(sums);
    } else {
      add_rows(sums);
    }
    sums.first.write(block.first + c);
    sums.second.write(block.second + c);
  });
}

// Stores what `value(formula, offset, next, extent)` gives.
template <class T, class W, class Value>
void write_columns(const Block<W>& block, const Value& value) {
  T* const result = static_cast<T*>(block.result);
  for_each_column<T>(block, !block.in_place, [&](Index, auto extent, const auto& f, auto rows) {
    rows([&](Index i, Index next) {
      prefetch(result, next);
      store(result + i, value(f, i, next, extent), extent);
    });
  });
}

template <class W, bool centred>
void moments(const Block<W>& given) {
  with_storage(given, []<class T>(const Block<W>& block, T) {
    const T* const x = static_cast<const T*>(block.x);
    sum_columns<T, takes_short_sums<T> && !centred>(
        block,
        [&](auto& sums, const auto&, const auto& deviation, Index i, Index next, auto extent) {
          prefetch(x, next);
          add_moments<centred>(sums, x + i, extent, deviation);
        });
  });
}

template <class W>
void normalize(const Block<W>& given) {
  with_types(given, []<class T>(const Block<W>& block, T, auto act) {
    const T* const x = static_cast<const T*>(block.x);
    write_columns<T>(block, [&](const auto& f, Index i, Index next, auto extent) {
      prefetch(x, next);
      return act(f.z(load(x + i, extent)));
    });
  });
}

template <class W>
void gradient_sums(const Block<W>& given) {
  with_types(given, []<class T>(const Block<W>& block, T, auto act) {
    const T* const x = static_cast<const T*>(block.x);
    const T* const dy = static_cast<const T*>(block.dy);
    sum_columns<T, takes_short_sums<T>>(block, [&](auto& sums, const auto& f, const auto& deviation,
                                                   Index i, Index next, auto extent) {
      prefetch(x, next);
      prefetch(dy, next);
      add_gradient_terms<false>(sums, block, x + i, dy + i, extent, f, deviation, act);
    });
  });
}

template <class W>
void input_gradient(const Block<W>& given) {
  with_types(given, []<class T>(const Block<W>& block, T, auto act) {
    const T* const x = static_cast<const T*>(block.x);
    const T* const dy = static_cast<const T*>(block.dy);
    write_columns<T>(block, [&](const auto& f, Index i, Index next, auto extent) {
      prefetch(x, next);
      prefetch(dy, next);
      return f.dx(load(x + i, extent), upstream(x + i, dy + i, extent, f, act),
                  block.statistics_are_constant);
    });
  });
}

template <class W>
constexpr kernels::NormLoops<W> column_loops{moments<W, false>, moments<W, true>, normalize<W>,
                                             gradient_sums<W>, input_gradient<W>};

}  // namespace
}  // namespace tare::simd

template <>
const tare::kernels::ColumnLoops&
tare::compiled_loops<tare::kernels::ColumnLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr kernels::ColumnLoops table{
      {simd::column_loops<float>, simd::column_loops<double>}};
  return table;
}
