// Element-wise maths, with no gradients. `op` is the name under which errors are reported.
#pragma once

#include <string_view>
#include <tare/array.hpp>

#include "lib/functions.hpp"
#include "lib/random.hpp"

namespace tare::raw {

using functions::Binary, functions::Comparison;

/// A functor of `functions::OfOne`, whatever its type.
struct Unary {
  template <class F>
  Unary(const F& given)
      : name{F::name},
        position{functions::position_of<F>()},
        takes_integers{functions::TakesIntegers<F>},
        functor{&given} {}

  std::string_view name;
  std::size_t position;
  bool takes_integers;
  const void* functor;
};

Array unary(Unary function, const Array& x);

/// The functor's `gradient`. `at` is x, or y where `gradient_reads_output`.
Array unary_gradient(Unary function, const Array& dy, const Array& at);

/// Broadcasts as NumPy does. `add`, `sub` and `mul` also take i64, and wrap around.
/// `minimum` and `maximum` take any dtype.
Array binary(std::string_view op, Binary function, const Array& a, const Array& b);

/// min(max(x, low), high) of one floating dtype, which broadcast. One bound may be left out.
Array clamp(const Array& x, const Array& low, const Array& high);

/// These two take any dtype, and broadcast.
Array compare(std::string_view op, Comparison comparison, const Array& a, const Array& b);
Array where(const Array& condition, const Array& a, const Array& b);

/// 0 where the stream's number is below p, and x / (1 - p) elsewhere.
Array dropout(const Array& x, double p, const RandomStream& stream);

/// Σ (scale * x)², in f64.
double sum_of_squares(const Array& x, double scale);

}  // namespace tare::raw
