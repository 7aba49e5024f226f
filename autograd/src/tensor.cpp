#include <algorithm>
#include <cmath>
#include <ostream>
#include <tare/tensor.hpp>

#include "autograd/trace.hpp"
#include "lib/fail.hpp"
#include "lib/progressions.hpp"
#include "lib/raw.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

// A trace gets a step without inputs, so that an exported graph can make the values at any size.
Tensor generated(std::string_view op, Array value, Attributes attributes) {
  return record_constant(op, std::move(value), {}, std::move(attributes));
}

template <class T>
Tensor stepped(T begin, T end, T step, DType dtype) {
  return generated("arange", raw::arange(begin, end, step, dtype),
                   {{"begin", begin}, {"end", end}, {"step", step}});
}

}  // namespace

Tensor full(const Shape& shape, double value, DType dtype) {
  return Array::full(shape, value, dtype);
}
Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }

Tensor arange(Index count, DType dtype) { return stepped<Index>(0, count, 1, dtype); }
Tensor detail::arange_of(Index begin, Index end, Index step, DType dtype) {
  return stepped(begin, end, step, dtype);
}
Tensor detail::arange_of(double begin, double end, double step, DType dtype) {
  return stepped(begin, end, step, dtype);
}
Tensor detail::arange_of(double end, DType dtype) {
  const bool is_count = end >= 0 && end <= static_cast<double>(max_elements);
  return is_count ? arange(static_cast<Index>(std::ceil(end)), dtype) : stepped(0., end, 1., dtype);
}

Tensor linspace(double begin, double end, Index count, DType dtype) {
  return generated("linspace", raw::linspace(begin, end, count, dtype),
                   {{"begin", begin}, {"end", end}, {"count", count}});
}

Tensor eye(Index size, DType dtype) { return eye(size, size, dtype); }

Tensor eye(Index rows, Index columns, DType dtype) {
  require_valid("eye", {rows, columns});
  const raw::Slice diagonal[] = {{0, 0, std::min(rows, columns), columns + 1}};
  const Array flat =
      raw::place_slices({rows * columns}, diagonal, Array::full({diagonal[0].count}, 1, dtype));
  return generated("eye", flat.reshape({rows, columns}), {{"rows", rows}, {"columns", columns}});
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) { return out << x.value(); }

}  // namespace tare
