// Exchange with Eigen, which your program must find itself. Both directions copy.
#pragma once

#include <Eigen/Core>
#include <tare/tensor.hpp>

namespace tare {

/// Any dense expression, of either storage order and any strides. A type that is a vector at
/// compile time gives one axis, and all others two.
template <class Expression>
Tensor from_eigen(const Eigen::DenseBase<Expression>& given) {
  const Eigen::Matrix<typename Expression::Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>
      dense = given.derived().matrix();
  return tensor(
      std::span{dense.data(), static_cast<std::size_t>(dense.size())},
      Expression::IsVectorAtCompileTime ? Shape{dense.size()} : Shape{dense.rows(), dense.cols()});
}

/// The values, converted to T; one axis gives a column. Throws if x has more than two.
template <Number T>
Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic> to_eigen(const Tensor& x) {
  if (x.rank() > 2)
    throw Error{"to_eigen: shape " + to_string(x.shape()) + " has more than 2 axes"};
  Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> dense(x.shape().elements(0, 1),
                                                                          x.shape().elements(1));
  x.copy_to(std::span{dense.data(), static_cast<std::size_t>(dense.size())});
  return dense;
}

}  // namespace tare
