// Exchange with xtensor, which your program must find itself. Both directions copy.
#pragma once

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xarray.hpp>
#else
#include <xtensor/xarray.hpp>
#endif

#include <tare/tensor.hpp>

namespace tare {

/// Any expression: a container of either layout, a view, or a lazy computation.
template <class Expression>
Tensor from_xtensor(const xt::xexpression<Expression>& given) {
  const Expression& expression = given.derived_cast();
  const xt::xarray<typename Expression::value_type, xt::layout_type::row_major> dense = expression;
  return tensor(std::span{dense.data(), dense.size()}, dense.shape());
}

/// The values, converted to T.
template <Number T, xt::layout_type layout = xt::layout_type::row_major>
xt::xarray<T, layout> to_xtensor(const Tensor& x) {
  auto dense = xt::xarray<T, xt::layout_type::row_major>::from_shape(
      std::vector<std::size_t>(x.shape().begin(), x.shape().end()));
  x.copy_to(std::span{dense.data(), dense.size()});
  return dense;
}

}  // namespace tare
