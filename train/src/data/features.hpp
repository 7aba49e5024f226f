// From a column of numbers or dates to a model's inputs.
#pragma once

#include "recipe.hpp"

namespace tare {

/// Sets its scaling, its range and a date's periods, from every `stride`th value at those rows.
void measure_feature(Feature& feature, const double* values, Index stride,
                     std::span<const Index> rows);

/// Fills its inputs, which stay 0 for NaN. Returns whether the value is far from those in training.
bool encode_value(const Feature& feature, double value, float* inputs);

}  // namespace tare
