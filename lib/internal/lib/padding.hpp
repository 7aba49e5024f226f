#pragma once

#include <tare/array.hpp>

namespace tare::raw {

enum class Margin { constant, reflect, replicate };

/// The amounts have one entry for each axis, and must fit it.
struct Padding {
  Margin margin;
  Shape before;
  Shape after;
};

/// `value` fills a constant margin.
Array pad(const Array& x, const Padding& padding, double value);

/// Its transpose: each element of a margin is added to the one that it repeats.
Array unpad(const Array& padded, const Padding& padding);

}  // namespace tare::raw
