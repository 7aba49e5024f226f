// Statistics down columns: the channels of NHWC, one in each lane.
#include "norm_formulas.hpp"

namespace tare::simd {
namespace {

// Calls `body(channel, extent, formula, begin, end)` for each vector of channels and band of rows;
// `begin` and `end` are offsets in the block. The coefficients stay in registers down a band, and
// a band is short enough to stay close to memory order. The hardware does not foresee even that
// order, so each loop prefetches the next band.
template <Index band, class W, class Body>
[[gnu::always_inline]] inline void for_each_column(const Block<W>& given, const Body& body) {
  const Block<W> block = given;  // a copy that stores cannot alias
  for (Index top = 0; top < block.positions; top += band) {
    const Index bottom = top + band < block.positions ? top + band : block.positions;
    for_each_vector<W>(block.channels, [&](Index c, auto extent) {
      const auto formula = Formula<Vec<W>>::from(
          block.coefficients, [&](const W* values) { return load(values + c, extent); });
      body(c, extent, formula, top * block.stride + c, bottom * block.stride + c);
    });
  }
}

constexpr Index summing_band = 16;
constexpr Index writing_band = 8;

template <class W, bool centred>
[[gnu::flatten]] void moments(const Block<W>& block) {
  with_storage(block, [&]<class T>(T) {
    const T* const x = static_cast<const T*>(block.x);
    for_each_column<summing_band>(
        block, [&](Index c, auto extent, const auto& f, Index begin, Index end) {
          const Deviation<W> deviation{f.centre};
          Sums<W> sums;
          for (Index i = begin; i < end; i += block.stride) {
            prefetch(x, i + summing_band * block.stride);
            const Wide<W> value = centred ? deviation(x + i, extent) : load_wide(x + i, extent);
            sums.add(value, value);
          }
          sums.first.add_to(block.first + c);
          sums.second.add_to(block.second + c);
        });
  });
}

template <class W>
[[gnu::flatten]] void normalize(const Block<W>& block) {
  with_types(block, [&]<class T>(T, auto act) {
    const T* const x = static_cast<const T*>(block.x);
    T* const y = static_cast<T*>(block.result);
    const Index stride = block.stride;
    for_each_column<writing_band>(block,
                                  [=](Index, auto extent, const auto& f, Index begin, Index end) {
                                    for (Index i = begin; i < end; i += stride) {
                                      prefetch(x, i + writing_band * stride);
                                      prefetch(y, i + writing_band * stride);
                                      store(y + i, act(f.z(load(x + i, extent))), extent);
                                    }
                                  });
  });
}

template <class W>
[[gnu::flatten]] void gradient_sums(const Block<W>& block) {
  with_types(block, [&]<class T>(T, auto act) {
    const T* const x = static_cast<const T*>(block.x);
    const T* const dy = static_cast<const T*>(block.dy);
    for_each_column<summing_band>(
        block, [&](Index c, auto extent, const auto& f, Index begin, Index end) {
          const Deviation<W> deviation{f.centre};
          Sums<W> sums;
          for (Index i = begin; i < end; i += block.stride) {
            prefetch(x, i + summing_band * block.stride);
            prefetch(dy, i + summing_band * block.stride);
            sums.add(wide_upstream(x + i, dy + i, extent, f, act), deviation(x + i, extent));
          }
          sums.first.add_to(block.first + c);
          sums.second.add_to(block.second + c);
        });
  });
}

template <class W>
[[gnu::flatten]] void input_gradient(const Block<W>& block) {
  with_types(block, [&]<class T>(T, auto act) {
    const T* const x = static_cast<const T*>(block.x);
    const T* const dy = static_cast<const T*>(block.dy);
    T* const dx = static_cast<T*>(block.result);
    const Index stride = block.stride;
    const bool constant = block.statistics_are_constant;
    for_each_column<writing_band>(block, [=](Index, auto extent, const auto& f, Index begin,
                                             Index end) {
      for (Index i = begin; i < end; i += stride) {
        prefetch(x, i + writing_band * stride);
        prefetch(dy, i + writing_band * stride);
        prefetch(dx, i + writing_band * stride);
        store(dx + i, f.dx(load(x + i, extent), upstream(x + i, dy + i, extent, f, act), constant),
              extent);
      }
    });
  });
}

template <class W>
constexpr kernels::NormLoops<W> column_loops{moments<W, false>, moments<W, true>,  normalize<W>,
                                             gradient_sums<W>,  input_gradient<W>, nullptr};

}  // namespace
}  // namespace tare::simd

template <>
const tare::kernels::ColumnLoops&
tare::compiled_loops<tare::kernels::ColumnLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr kernels::ColumnLoops table{
      {simd::column_loops<float>, simd::column_loops<double>}};
  return table;
}
