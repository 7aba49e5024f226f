// The parts of the catalogue. It is an explicit table, since entries that registered themselves
// would be dropped from a static library.
#pragma once

#include "tools/catalogue.hpp"

namespace tare {

std::vector<Op> tensor_entries();
std::vector<Op> network_entries();
std::vector<Op> norm_entries();

using In = const Named&;
using Set = const Settings&;

/// An op of x alone, with one sample for each list of settings.
inline Op of_x(std::string_view name, std::vector<AttributeSpec> attributes,
               const std::function<Tensor(const Tensor&, Set)>& function, const SampleInput& x,
               const std::vector<std::vector<std::string>>& settings) {
  Op op{name,
        {{"x"}},
        std::move(attributes),
        [function](In in, Set s) {
          return Named{{"y", function(in("x"), s)}};
        },
        {}};
  for (const auto& words : settings) op.samples.push_back({{x}, words});
  return op;
}

inline Named result(const Tensor& y) { return {{"y", y}}; }

inline constexpr AttributeSpec layout_attribute{"layout", "nchw"};

}  // namespace tare
