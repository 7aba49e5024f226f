#include "strided.hpp"

#include <vector>

#include "lib/storage.hpp"
#include "lib/xtensor.hpp"

namespace tare::raw {

Array copy_strided(const Array& x, const Shape& shape, const Shape& strides) {
  Array result = Array::uninitialized(shape, x.dtype());
  if (result.size() == 0) return result;
  with_bits(x.dtype(), [&]<class T>(T) {
    const std::array count{static_cast<std::size_t>(x.size())};
    const auto flat =
        xt::adapt(static_cast<const T*>(x.data()), count[0], xt::no_ownership(), count);
    const auto view = xt::strided_view(flat, std::vector<std::size_t>(shape.begin(), shape.end()),
                                       std::vector<std::ptrdiff_t>(strides.begin(), strides.end()),
                                       0, xt::layout_type::dynamic);
    std::copy_n(view.template cbegin<xt::layout_type::row_major>(), result.size(),
                static_cast<T*>(result.writable_data()));
  });
  return result;
}

}  // namespace tare::raw
