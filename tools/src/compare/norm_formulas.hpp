// The two passes of a mean and variance norm, each with a mistake or none.
#pragma once

#include "mistakes.hpp"
#include "norm_view.hpp"

namespace tare {

/// As `MistakeModel::outputs`.
Named norm_outputs(const NormView& v, const Mistake& forward,
                   const std::optional<Mistake>& backward);

}  // namespace tare
