// Conversion between dtypes, and the two scans that an optimizer's step makes of a gradient.
#include "elementwise_loops.hpp"
#include "lib/wide.hpp"

namespace tare::simd {
namespace {

template <class To, class From>
bool fits(From value) {
  if constexpr (!std::is_integral_v<To> || std::is_same_v<To, bool> ||
                (std::is_integral_v<From> && sizeof(From) <= sizeof(To))) {
    return true;
  } else {
    const auto wide = static_cast<double>(value);
    return std::is_signed_v<To> ? wide >= -0x1p63 && wide < 0x1p63 : wide > -1 && wide < 256;
  }
}

template <class T>
constexpr bool works_in_f32 = !std::is_integral_v<T> && sizeof(T) < 8;

template <class From, class To>
Index convert_as(const From* __restrict x, To* __restrict y, Index count) {
  if constexpr (works_in_f32<From> && works_in_f32<To>) {
    cover_with_vectors<float>(
        count, true, [=](Index i, auto extent) { store(y + i, load(x + i, extent), extent); });
  } else {
    for (Index i = 0; i < count; ++i) {
      if (!fits<To>(x[i])) return i;
      y[i] = To(static_cast<std::conditional_t<std::is_integral_v<To>, To, Work<To>>>(x[i]));
    }
  }
  return count;
}

[[gnu::flatten]] Index convert(DType from, const void* x, DType to, void* y, Index count) {
  // The compiler vectorizes no loop that reads a bool.
  return with_element(from, [&]<class Given>(Given) {
    using From = std::conditional_t<std::is_same_v<Given, bool>, std::uint8_t, Given>;
    return with_element(to, [&]<class To>(To) {
      return convert_as(static_cast<const From*>(x), static_cast<To*>(y), count);
    });
  });
}

// Calls `add(total, vector)` on four totals in turn, so that it need not wait for the last call.
template <class T, class Total, class Add>
Total accumulate(const T* x, Index count, Total zero, Add add) {
  constexpr Index step = lanes<Work<T>>;
  Total totals[] = {zero, zero, zero, zero};
  Index i = 0;
  for (; i + 4 * step <= count; i += 4 * step) {
    for (Index k = 0; k < 4; ++k) totals[k] = add(totals[k], load(x + i + k * step));
  }
  for_each_vector<Work<T>>(count - i, [&](Index j, auto extent) {
    totals[0] = add(totals[0], load(x + i + j, extent));
  });
  return (totals[0] + totals[1]) + (totals[2] + totals[3]);
}

// x * 0 is NaN unless x is finite.
[[gnu::flatten]] bool all_finite(DType dtype, const void* x, Index count) {
  return with_floating(dtype, [&]<class T>(T) {
    using V = Vec<Work<T>>;
    const V zero = splat<V>(0);
    const auto add = [=](V total, V v) { return fma(v, zero, total); };
    return widen(accumulate(static_cast<const T*>(x), count, zero, add)).sum() == 0;
  });
}

[[gnu::flatten]] double sum_of_squares(DType dtype, const void* x, Index count, double scale) {
  return with_floating(dtype, [&]<class T>(T) {
    using Sum = Wide<Work<T>>;
    const auto add = [=](const Sum& total, Vec<Work<T>> v) {
      const Sum wide = widen(v);
      return Sum::from([&](Index i) {
        const Vec<double> scaled = wide.part[i] * Vec<double>(scale);
        return fma(scaled, scaled, total.part[i]);
      });
    };
    return accumulate(static_cast<const T*>(x), count, Sum::all(0), add).sum();
  });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::ArrayLoops&
tare::compiled_loops<tare::raw::ArrayLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::ArrayLoops table{simd::convert, simd::all_finite, simd::sum_of_squares};
  return table;
}
