#include "lib/padding.hpp"

#include <algorithm>
#include <tare/resampling.hpp>

#include "autograd/rules.hpp"
#include "autograd/trace.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

constexpr Index widest_margin = Index{1} << 24;

Tensor record_padding(const Tensor& x, const raw::Padding& padding, double value);

Tensor record_unpadding(const Tensor& dy, const raw::Padding& padding) {
  const auto rule = [padding](const Backward& b) {
    return Tensors{record_padding(b.dy(), padding, 0)};
  };
  return record("pad_backward", raw::unpad(dy.value(), padding), {dy}, rule,
                {.saves = Saves::nothing});
}

Tensor record_padding(const Tensor& x, const raw::Padding& padding, double value) {
  constexpr std::string_view modes[] = {"constant", "reflect", "replicate"};
  const auto rule = [padding](const Backward& b) {
    return Tensors{record_unpadding(b.dy(), padding)};
  };
  return record("pad", raw::pad(x.value(), padding, value), {x}, rule,
                {.attributes = {{"before", padding.before},
                                {"after", padding.after},
                                attribute("mode", modes[static_cast<int>(padding.margin)]),
                                {"value", value}},
                 .saves = Saves::nothing});
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<Index>& amounts, const PadOptions& options) {
  require_defined("pad", x.value());
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * Index{x.rank()}) {
    fail("pad: needs two amounts for each padded axis, but got {} for shape {}", amounts.size(),
         x.shape());
  }
  const Shape none = std::vector<Index>(x.rank());
  raw::Padding padding{static_cast<raw::Margin>(options.mode), none, none};
  for (std::size_t i = 0; i < amounts.size(); i += 2) {
    const int axis = x.rank() - 1 - static_cast<int>(i / 2);
    const Index size = x.shape()[axis];
    const Index before = padding.before[axis] = amounts[i];
    const Index after = padding.after[axis] = amounts[i + 1];
    const Index most = options.mode == PadMode::constant  ? widest_margin
                       : size == 0                        ? 0
                       : options.mode == PadMode::reflect ? size - 1
                                                          : widest_margin;
    if (std::min(before, after) < 0 || std::max(before, after) > most) {
      fail("pad: amounts {} and {} are not from 0 to {} for axis {} of shape {}", before, after,
           most, axis, x.shape());
    }
  }
  // A trace keeps it, since at other sizes the amounts may not be 0.
  if (padding.before == none && padding.after == none && !Place::is_wanted()) return x;
  return record_padding(x, padding, options.value);
}

}  // namespace tare
