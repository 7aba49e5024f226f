#include <numeric>
#include <ostream>
#include <tare/tensor.hpp>

namespace tare {

Tensor full(const Shape& shape, double value, DType dtype) {
  return Array::full(shape, value, dtype);
}
Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }

Tensor arange(Index count, DType dtype) {
  Array numbers = Array::uninitialized({count}, DType::i64);
  const auto values = numbers.writable<Index>();
  std::iota(values.begin(), values.end(), 0);
  return numbers.to(dtype);
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) { return out << x.value(); }

}  // namespace tare
