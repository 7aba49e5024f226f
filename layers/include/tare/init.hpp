// Refilling a parameter as torch.nn.init does. Those that go by a
// weight's inputs or outputs throw unless it has at least two axes.
#pragma once

#include <numbers>
#include <tare/generator.hpp>
#include <tare/parameter.hpp>

namespace tare::init {

/// Whatever the shape.
void constant(Parameter parameter, double value);
void uniform(Parameter parameter, double low = 0, double high = 1,
             Generator& generator = default_generator());
void normal(Parameter parameter, double mean = 0, double deviation = 1,
            Generator& generator = default_generator());

/// With standard deviation gain * sqrt(2 / (inputs + outputs)).
void xavier_uniform(const Parameter& weight, double gain = 1,
                    Generator& generator = default_generator());
void xavier_normal(const Parameter& weight, double gain = 1,
                   Generator& generator = default_generator());

/// With standard deviation gain / sqrt(inputs). The default gain is ReLU's.
void kaiming_uniform(const Parameter& weight, double gain = std::numbers::sqrt2,
                     Generator& generator = default_generator());
void kaiming_normal(const Parameter& weight, double gain = std::numbers::sqrt2,
                    Generator& generator = default_generator());

/// As a matrix [first axis, the rest]: `gain` times orthonormal rows, or columns if those are
/// fewer.
void orthogonal(Parameter weight, double gain = 1, Generator& generator = default_generator());

}  // namespace tare::init
