// In 16 bits, the last few of a thousand like terms are lost in the rounding of their sum, and so
// is a kernel's mistake of leaving them out.
#pragma once

#include "tools/catalogue.hpp"

namespace tare {

/// For an op that reduces, makes the last term a large part of its sum. Every other set
/// stays as it is, and so do short ones. The inputs are f64, and x is about `spread` in size.
void weigh_tails(Named& inputs, const Op& op, const Settings& settings, double spread = 1);

/// The same for the sums of the backward pass, where dy has the shape of x.
Tensor with_weighed_tails(const Tensor& dy, const Shape& x, const Op& op, const Settings& settings);

}  // namespace tare
