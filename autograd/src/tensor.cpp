#include <ostream>
#include <tare/generator.hpp>
#include <tare/tensor.hpp>

namespace tare {

Tensor full(const Shape& shape, double value, DType dtype) {
  return Array::full(shape, value, dtype);
}
Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }
Tensor rand(const Shape& shape, DType dtype) {
  return default_generator().uniform(shape, 0, 1, dtype);
}
Tensor randn(const Shape& shape, DType dtype) {
  return default_generator().normal(shape, 0, 1, dtype);
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) { return out << x.value(); }

}  // namespace tare
