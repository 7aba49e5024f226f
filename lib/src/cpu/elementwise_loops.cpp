#include "elementwise_loops.hpp"
#include "elementary.hpp"
#include "lib/lanes.hpp"
#include "nan.hpp"

namespace tare::simd {
namespace {

using full_range::by_lane, full_range::lanewise;
using raw::Binary, raw::Constants, raw::Operand, raw::Unary;

// Calls `body` with the function as one from vector to vector. It depends only on the work type,
// so f32, f16 and bf16 share the code of the long ones.
template <class V, class Body>
void with_function(Unary function, const Constants& constants, const Body& body) {
  const V zero = splat<V>(0);
  const V one = splat<V>(1);
  const V low = splat<V>(constants.low);
  const V high = splat<V>(constants.high);
  const V slope = splat<V>(constants.slope);
  switch (function) {
    case Unary::neg:
      return body([](V x) { return x * splat<V>(-1); });  // xsimd's 0 - x loses the sign of 0
    case Unary::abs:
      return body([](V x) { return abs(x); });
    case Unary::sign:
      return body([=](V x) { return select(x > zero, one, select(x < zero, -one, x)); });
    case Unary::square:
      return body([](V x) { return x * x; });
    case Unary::sqrt:
      return body([](V x) { return sqrt(x); });
    case Unary::exp:
      return body([](V x) { return full_range::exp(x); });
    case Unary::log:
      return body([](V x) { return full_range::log(x); });
    case Unary::tanh:
      return body([](V x) { return tanh(x); });
    case Unary::sigmoid:
      return body([](V x) { return full_range::sigmoid(x); });
    case Unary::clamp:
      return body([=](V x) { return clamp(x, low, high); });
    case Unary::leaky_relu:
      return body([=](V x) { return select(x > zero, x, x * slope); });
    case Unary::pow:
      return body(lanewise<V>([&](double x) { return __builtin_pow(x, constants.exponent); }));
    case Unary::log1p:
      return body([](V x) { return full_range::log1p(x); });
    case Unary::expm1:
      return body([](V x) { return full_range::expm1(x); });
    case Unary::sin:
      return body(lanewise<V>([](double x) { return __builtin_sin(x); }));
    case Unary::cos:
      return body(lanewise<V>([](double x) { return __builtin_cos(x); }));
    case Unary::erf:
      return body([](V x) { return full_range::erf(x); });
    case Unary::softplus:
      return body([](V x) { return full_range::softplus(x); });
    case Unary::gelu:
      return body([](V x) { return full_range::gelu(x); });
    case Unary::silu:
      return body([](V x) { return full_range::silu(x); });
    case Unary::floor:
      return body(lanewise<V>([](double x) { return __builtin_floor(x); }));
    case Unary::ceil:
      return body(lanewise<V>([](double x) { return __builtin_ceil(x); }));
    case Unary::round:
      return body(lanewise<V>([](double x) { return __builtin_nearbyint(x); }));
  }
}

template <class V, class Body>
void with_function(Binary function, const Constants& constants, const Body& body) {
  const V low = splat<V>(constants.low);
  const V high = splat<V>(constants.high);
  const V slope = splat<V>(constants.slope);
  const bool leaks = constants.slope != 0;
  switch (function) {
    case Binary::add:
      return body([](V a, V b) { return a + b; });
    case Binary::sub:
      return body([](V a, V b) { return a - b; });
    case Binary::mul:
      return body([](V a, V b) { return a * b; });
    case Binary::div:
      return body([](V a, V b) { return a / b; });
    case Binary::pow:
      return body([](V a, V b) {
        return by_lane([](double x, double y) { return __builtin_pow(x, y); }, a, b);
      });
    case Binary::minimum:
      return body([](V a, V b) { return select(is_nan(b), b, select(b < a, b, a)); });
    case Binary::maximum:
      return body([](V a, V b) { return select(is_nan(b), b, select(b > a, b, a)); });
    case Binary::gelu_gradient:
      return body([](V a, V b) { return full_range::gelu_slope(a) * b; });
    case Binary::silu_gradient:
      return body([](V a, V b) { return full_range::silu_slope(a) * b; });
    case Binary::gate:
      return body([=](V a, V b) {
        const V outside = leaks ? b * slope : slope;
        return select(a <= low, outside, select(a >= high, outside, b));
      });
  }
}

template <class From, class To, class Function>
void map(const void* source, void* target, Index count, Function function) {
  const auto* const x = static_cast<const From*>(source);
  auto* const y = static_cast<To*>(target);
  for_each_vector<Work<To>>(
      count, [=](Index i, auto extent) { store(y + i, function(load(x + i, extent)), extent); });
}

void unary(Unary function, DType dtype, const Constants& constants, const void* x, void* y,
           Index count) {
  with_floating(dtype, [&]<class T>(T) {
    with_function<Vec<Work<T>>>(function, constants, [&](auto f) { map<T, T>(x, y, count, f); });
  });
}

template <class T, class Function>
void combine(Operand a, Operand b, T* y, Index rows, Index length, Function function) {
  using V = Vec<Work<T>>;
  for (Index row = 0; row < rows; ++row, y += length) {
    const T* const left = static_cast<const T*>(a.data) + row * a.row_stride;
    const T* const right = static_cast<const T*>(b.data) + row * b.row_stride;
    const V first_left(static_cast<Work<T>>(*left));
    const V first_right(static_cast<Work<T>>(*right));
    for_each_vector<Work<T>>(length, [&](Index i, auto extent) {
      store(y + i,
            function(a.step == 0 ? first_left : load(left + i, extent),
                     b.step == 0 ? first_right : load(right + i, extent)),
            extent);
    });
  }
}

[[gnu::flatten]] void binary(Binary function, DType dtype, const Constants& constants,
                             const Operand& a, const Operand& b, void* y, Index rows,
                             Index length) {
  with_floating(dtype, [&]<class T>(T) {
    with_function<Vec<Work<T>>>(
        function, constants, [&](auto f) { combine(a, b, static_cast<T*>(y), rows, length, f); });
  });
}

[[gnu::flatten]] void convert(DType from, const void* x, DType to, void* y, Index count) {
  with_floating(from, [&]<class From>(From) {
    with_floating(to, [&]<class To>(To) {
      if constexpr (sizeof(From) < 8 && sizeof(To) < 8) {
        map<From, To>(x, y, count, [](Vec<float> v) { return v; });
      }
    });
  });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::ElementwiseLoops&
tare::compiled_loops<tare::raw::ElementwiseLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::ElementwiseLoops table{simd::unary, simd::binary, simd::convert};
  return table;
}
