#include <utility>

#include "../cpu/conv_backends.hpp"
#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/raw.hpp"
#include "lib/reductions.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

using Backend = Array (*)(const Convolution&, ConvPass, const Array&, const Array&);

template <Backend backend>
Array with_channels_last(const Convolution& given, ConvPass pass, const Array& first,
                         const Array& second) {
  Convolution conv = given;
  conv.layout = Layout::nhwc;
  const auto turned = [&](const Array& x) {
    return permute(x, layout_order(4, given.layout, Layout::nhwc));
  };
  if (pass == ConvPass::weight_gradient) return backend(conv, pass, turned(first), turned(second));
  return permute(backend(conv, pass, turned(first), second),
                 layout_order(4, Layout::nhwc, given.layout));
}

// The backend, and the dtype that it computes in.
std::pair<Backend, DType> choose(const Convolution& conv, ConvPass pass, DType dtype) {
  if (dtype == DType::f64) return {convolve_by_im2col, dtype};
  Backend general = convolve_by_im2col;
#ifdef TARE_HAS_ONEDNN
  if (suits_onednn(conv, pass)) {
    general = convolve_by_onednn;
    if (dtype == DType::bf16 && onednn_has_bf16_instructions()) return {general, dtype};
  }
#endif
  if (required_isa() != Isa::scalar) {
    if (suits_winograd(conv)) return {with_channels_last<convolve_by_winograd>, DType::f32};
    if (suits_shallow(conv, pass))
      return {with_channels_last<convolve_by_shallow_product>, DType::f32};
  }
  return {general, DType::f32};
}

Array convolve(const Convolution& conv, ConvPass pass, const Array& first, const Array& second) {
  const DType dtype = result_dtype(conv, first.dtype());
  if (first.size() == 0 || second.size() == 0)
    return Array::full(result_shape(conv, pass), 0, dtype);
  const auto [backend, work] = choose(conv, pass, first.dtype());
  return backend(conv, pass, first.to(work), second.to(work)).to(dtype);
}

}  // namespace

Array sum_of_shares(const Shape& shape, Index count, Index cost,
                    const std::function<void(Index, Index, float*)>& body) {
  const Index shares =
      std::clamp<Index>(std::min(count, count * cost / elements_per_thread), 1, num_threads());
  Array parts = Array::uninitialized({shares, shape.elements()}, DType::f32);
  float* const values = parts.writable<float>().data();
  parallel_for(shares, elements_per_thread, [&](Index begin, Index end) {
    for (Index share = begin; share < end; ++share)
      body(count * share / shares, count * (share + 1) / shares, values + share * shape.elements());
  });
  return reduce("conv2d", Reduction::sum, parts, {0}).reshape(shape);
}

Array conv2d(const Convolution& conv, const Array& x, const Array& weight) {
  return convolve(conv, ConvPass::output, x, weight);
}

Array conv2d_input_gradient(const Convolution& conv, const Array& dy, const Array& weight) {
  return convolve(conv, ConvPass::input_gradient, dy, weight);
}

Array conv2d_weight_gradient(const Convolution& conv, const Array& x, const Array& dy) {
  return convolve(conv, ConvPass::weight_gradient, x, dy);
}

}  // namespace tare::raw
