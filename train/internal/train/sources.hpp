#pragma once

#include <string>
#include <tare/dataset.hpp>

namespace tare {

/// What to predict for: the examples of one IDX file, under a label of 0, or else the test share
/// of what `load_dataset` reads.
TensorDataset load_examples(const std::string& source);

/// The shape of one input, channels first.
Shape example_shape(const Dataset& data);

}  // namespace tare
