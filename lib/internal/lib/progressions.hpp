// Evenly spaced numbers. Each throws on arguments that give no such list, or one that is too long.
#pragma once

#include <tare/array.hpp>

namespace tare::raw {

Array arange(Index begin, Index end, Index step, DType dtype);
Array arange(double begin, double end, double step, DType dtype);
Array linspace(double begin, double end, Index count, DType dtype);

}  // namespace tare::raw
