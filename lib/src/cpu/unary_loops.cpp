#include "elementwise_loops.hpp"
#include "pack.hpp"

namespace tare::simd {
namespace {

// The tail is a branch of the one loop, since a second copy of each function doubles the code.
template <class T, class Function, class... Inputs>
void map(void* result, Index count, Function function, const Inputs*... inputs) {
  using P = Pack<Work<T>>;
  T* const y = static_cast<T*>(result);
  for (Index i = 0; i < count; i += lanes<Work<T>>) {
    const Tail rest{count - i};
    const bool is_whole = __builtin_expect(rest.count >= lanes<Work<T>>, 1) != 0;
    const auto read = [&](const void* input) {
      const T* const x = static_cast<const T*>(input) + i;
      return P::of(is_whole ? load(x) : load(x, rest));
    };
    const P value = function(read(inputs)...);
    is_whole ? store(y + i, value.v, Whole{}) : store(y + i, value.v, rest);
  }
}

template <class F>
[[gnu::flatten]] void value(const void* functor, DType dtype, const void* x, void* y, Index count) {
  if constexpr (functions::TakesIntegers<F>) {
    if (dtype == DType::i64) {
      for (Index i = 0; i < count; ++i)
        static_cast<std::int64_t*>(y)[i] = F::of_integer(static_cast<const std::int64_t*>(x)[i]);
      return;
    }
  }
  const F f = *static_cast<const F*>(functor);
  with_floating(dtype, [&]<class T>(T) {
    map<T>(
        y, count, [f](auto v) { return f.value(v); }, x);
  });
}

template <class F>
[[gnu::flatten]] void gradient(const void* functor, DType dtype, const void* dy, const void* at,
                               void* dx, Index count) {
  const F f = *static_cast<const F*>(functor);
  with_floating(dtype, [&]<class T>(T) {
    const auto function = [f](auto incoming, auto saved) {
      if constexpr (functions::ReadsOutput<F> && !functions::gradient_reads_output<F>(sizeof(T)))
        saved = f.value(saved);
      return f.gradient(incoming, saved);
    };
    map<T>(dx, count, function, dy, at);
  });
}

template <class F>
constexpr raw::UnaryLoop loop_of() {
  if constexpr (functions::HasGradient<F>) {
    return {value<F>, gradient<F>};
  } else {
    return {value<F>, nullptr};
  }
}

template <class... F>
constexpr raw::UnaryLoops loops_of(std::type_identity<std::tuple<F...>> /*list*/) {
  return {{loop_of<F>()...}};
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::UnaryLoops&
tare::compiled_loops<tare::raw::UnaryLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::UnaryLoops table = simd::loops_of(std::type_identity<functions::OfOne>{});
  return table;
}
