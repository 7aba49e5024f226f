// Statistics down columns: the channels of NHWC, one in each lane.
#include "norm_formulas.hpp"

namespace tare::simd {
namespace {

// Calls `body(channel, extent, formula, rows)` for each vector of channels and band of rows, where
// `rows(visit)` calls `visit(element)`. The coefficients stay in registers down a band. The
// hardware does not foresee that order, so the prefetches go in memory order if the rows have no
// gaps.
template <int buffers, class T, class Body>
void for_each_column(const Typed<T>& block, bool may_repeat, const Body& body) {
  using W = Work<T>;
  const Index stride = block.stride;
  const Index height = kernels::band_height(stride * Index{sizeof(T)});
  const bool is_dense = stride == block.channels;
  const Index step = is_dense ? lanes<W> : stride;
  for (Index top = 0; top < block.positions; top += height) {
    const Index first = block.start + top * stride;
    const Index rows = top + height < block.positions ? height : block.positions - top;
    const Index end = first + rows * stride;
    cover_with_vectors<W>(block.channels, may_repeat, [&](Index c, auto extent) {
      const auto formula = Formula<Vec<W>>::from(
          block.coefficients, [&](const W* values) { return load(values + c, extent); });
      body(c, extent, formula, [&](const auto& visit) {
        Index next = first + (is_dense ? c * rows : c);
        for (Index i = first + c; i < end; i += stride, next += step) {
          block.template prefetch_for<buffers>(next);
          visit(i);
        }
      });
    });
  }
}

// Adds to each channel's two sums what `add(sums, formula, deviation, element, extent)` finds.
template <int buffers, bool is_short, class T, class Add>
void sum_columns(const Typed<T>& block, const Add& add) {
  using W = Work<T>;
  for_each_column<buffers>(block, false, [&](Index c, auto extent, const auto& f, auto rows) {
    const Deviation<W> deviation{f.centre};
    const auto add_rows = [&](auto& sums) {
      rows([&](Index i) { add(sums, f, deviation, i, extent); });
    };
    Sums<W> sums{Wide<W>::read(block.first + c), Wide<W>::read(block.second + c)};
    if constexpr (is_short) {
      ShortSums band;
      add_rows(band);
      sums = {sums.first + widen(band.first), sums.second + widen(band.second)};
    } else {
      add_rows(sums);
    }
    sums.first.write(block.first + c);
    sums.second.write(block.second + c);
  });
}

// Stores what `value(formula, element, extent)` gives.
template <int buffers, class T, class Value>
void write_columns(const Typed<T>& block, const Value& value) {
  for_each_column<buffers>(
      block, !block.in_place, [&](Index, auto extent, const auto& f, auto rows) {
        rows([&](Index i) { store(block.result + i, value(f, i, extent), extent); });
      });
}

template <class W, bool centred>
void moments(const Block<W>& given) {
  with_storage(given, []<class T>(const Typed<T>& block) {
    sum_columns<1, takes_short_sums<T> && !centred>(
        block, [&](auto& sums, const auto&, const auto& deviation, Index i, auto extent) {
          add_moments<centred>(sums, block.x + i, extent, deviation);
        });
  });
}

template <class W>
void normalize(const Block<W>& given) {
  with_types(given, [](const auto& block, auto act) {
    write_columns<2>(block, [&](const auto& f, Index i, auto extent) {
      return act(before_activation<false>(block, i, extent, f));
    });
  });
}

template <class W>
void gradient_sums(const Block<W>& given) {
  with_types(given, []<class T>(const Typed<T>& block, auto act) {
    sum_columns<2, takes_short_sums<T>>(
        block, [&](auto& sums, const auto& f, const auto& deviation, Index i, auto extent) {
          add_gradient_terms<false>(sums, block, i, extent, f, deviation, act);
        });
  });
}

template <class W>
void input_gradient(const Block<W>& given) {
  with_types(given, [](const auto& block, auto act) {
    write_columns<3>(block, [&](const auto& f, Index i, auto extent) {
      return f.dx(load(block.x + i, extent), upstream<false>(block, i, extent, f, act),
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
