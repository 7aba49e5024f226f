// The parts of the catalogue. It is an explicit table, since entries that registered themselves
// would be dropped from a static library.
#pragma once

#include "tools/catalogue.hpp"

namespace tare {

std::vector<Op> tensor_entries();
std::vector<Op> norm_entries();

inline Named result(const Tensor& y) { return {{"y", y}}; }

inline constexpr AttributeSpec layout_attribute{"layout", "nchw"};

}  // namespace tare
