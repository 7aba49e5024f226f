#pragma once

#include <string>
#include <tare/record.hpp>

#include "lib/remap.hpp"

namespace tare {

/// Applies the maps in turn, as one op. Its gradient is the same op with their transposes.
Tensor record_remap(const std::string& op, const Tensor& x, std::vector<raw::AxisMap> maps,
                    Attributes attributes = {});

}  // namespace tare
