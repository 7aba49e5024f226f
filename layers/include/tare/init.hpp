// Refilling a parameter from the default generator, as torch.nn.init does. Those that go by a
// weight's inputs or outputs throw unless it has at least two axes.
#pragma once

#include <numbers>
#include <tare/parameter.hpp>

namespace tare::init {

/// Whatever the shape.
void constant(Parameter parameter, double value);
void uniform(Parameter parameter, double low = 0, double high = 1);
void normal(Parameter parameter, double mean = 0, double deviation = 1);

/// With standard deviation gain * sqrt(2 / (inputs + outputs)).
void xavier_uniform(const Parameter& weight, double gain = 1);
void xavier_normal(const Parameter& weight, double gain = 1);

/// With standard deviation gain / sqrt(inputs). The default gain is ReLU's.
void kaiming_uniform(const Parameter& weight, double gain = std::numbers::sqrt2);
void kaiming_normal(const Parameter& weight, double gain = std::numbers::sqrt2);

/// As a matrix [first axis, the rest]: `gain` times orthonormal rows, or columns if those are
/// fewer.
void orthogonal(Parameter weight, double gain = 1);

}  // namespace tare::init
