#include "lib/rotary.hpp"

#include <cmath>
#include <vector>

#include "../cpu/rotary_loops.hpp"
#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/storage.hpp"

namespace tare::raw {
namespace {

// Returns the axis of the sequence.
int check_rotation(const Array& x, const Array& positions, const RotarySettings& settings) {
  require_floating(rotary_op, x);
  const Shape& shape = x.shape();
  if (x.rank() < 2) fail("{}: x is {}, not [..., length, width]", rotary_op, describe(x));
  const int axis = resolve_axis(rotary_op, settings.axis, shape);
  if (axis == x.rank() - 1)
    fail("{}: axis {} of shape {} holds the features, not the sequence", rotary_op, axis, shape);
  if (settings.width < 0 || settings.width > shape[-1] || settings.width % 2 != 0) {
    fail("{}: the rotated width must be even and from 0 to {}, not {} (input {})", rotary_op,
         shape[-1], settings.width, shape);
  }
  if (!(settings.base >= 1) || std::isinf(settings.base))
    fail("{}: the base must be finite and 1 or more, not {}", rotary_op, settings.base);
  const Index length = shape[axis];
  const Shape& given = positions.shape();
  const bool fits = given == Shape{length} || given == Shape{1, length} ||
                    (axis > 0 && given == Shape{shape[0], length});
  if (positions.defined() && (positions.dtype() != DType::i64 || !fits)) {
    fail("{}: the positions are {}, but must be i64 [{}] or [N, {}] (input {}, axis {})", rotary_op,
         describe(positions), length, length, shape, axis);
  }
  return axis;
}

}  // namespace

Array rotary_frequencies(double base, Index width) {
  std::vector<double> frequencies;
  for (Index i = 0; i < width; i += 2)
    frequencies.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(width)));
  return {frequencies, {frequencies.size()}};
}

// The angles are in f64 whatever x is: in f32 they would be off by 0.03 at position 10⁶.
PairRotation::PairRotation(const Array& x, const Array& positions, const RotarySettings& settings)
    : axis_{check_rotation(x, positions, settings)}, interleaved_{settings.interleaved} {
  if (x.size() == 0) return;
  const Index pairs = settings.width / 2;
  const Shape shape{positions.rank() == 2 ? positions.shape()[0] : 1, x.shape()[axis_], pairs};
  const Array frequencies = rotary_frequencies(settings.base, settings.width);
  cosines_ = Array::uninitialized(shape, DType::f64);
  sines_ = Array::uninitialized(shape, DType::f64);
  double* const cosines = cosines_.writable<double>().data();
  double* const sines = sines_.writable<double>().data();
  const auto* const given = static_cast<const Index*>(positions.data());
  const auto loop = loops<RotaryLoops>().angles;
  parallel_for(shape.elements(0, 2), 16 * pairs, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const auto position = static_cast<double>(given != nullptr ? given[i] : i);
      loop(position + static_cast<double>(settings.offset), frequencies.span<double>().data(),
           pairs, cosines + i * pairs, sines + i * pairs);
    }
  });
  cosines_ = cosines_.to(work_dtype(x.dtype()));
  sines_ = sines_.to(work_dtype(x.dtype()));
}

Array PairRotation::operator()(const Array& x, bool inverse) const {
  if (x.size() == 0) return x;
  const Shape& shape = x.shape();
  const Array wide = x.to(cosines_.dtype());
  Array y = Array::uninitialized(shape, wide.dtype());
  const RotaryRows rows{.dtype = wide.dtype(),
                        .repeats = shape.elements(0, axis_) / cosines_.shape()[0],
                        .length = shape[axis_],
                        .inner = shape.elements(axis_ + 1, x.rank() - 1),
                        .width = shape[-1],
                        .pairs = cosines_.shape()[2],
                        .interleaved = interleaved_,
                        .inverse = inverse,
                        .cosines = cosines_.data(),
                        .sines = sines_.data()};
  void* const to = y.writable_data();
  const auto loop = loops<RotaryLoops>().rotate;
  parallel_for(shape.elements(0, axis_ + 1), shape.elements(axis_ + 1),
               [&](Index begin, Index end) { loop(rows, begin, end, wide.data(), to); });
  return y.to(x.dtype());
}

}  // namespace tare::raw
