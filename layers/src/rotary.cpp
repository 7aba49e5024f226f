#include "lib/rotary.hpp"

#include <tare/record.hpp>
#include <tare/rotary.hpp>

namespace tare {
namespace {

// The gradient of a rotation is its inverse, and so on to any order.
Tensor rotary_backward(const Tensor& dy, const raw::PairRotation& rotation, bool inverse) {
  const auto rule = [=](const Backward& b) {
    return Tensors{rotary_backward(b.dy(), rotation, !inverse)};
  };
  return record("rotary_embedding_backward", rotation(dy.value(), inverse), {dy}, rule,
                {.saves = Saves::nothing});
}

}  // namespace

Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options) {
  const Index width = options.width.value_or(x.rank() > 0 ? x.shape()[-1] : 0);
  const raw::PairRotation rotation{
      x.value(),
      options.positions.value(),
      {options.base, options.interleaved, width, options.offset, options.axis}};
  const auto rule = [rotation](const Backward& b) {
    return Tensors{rotary_backward(b.dy(), rotation, true), Tensor{}};
  };
  return record("rotary_embedding", rotation(x.value(), false), {x, options.positions}, rule,
                {.attributes = {{"base", options.base},
                                {"interleaved", options.interleaved},
                                {"width", width},
                                {"offset", options.offset},
                                {"axis", Index{options.axis}}},
                 .saves = Saves::nothing});
}

}  // namespace tare
