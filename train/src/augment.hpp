#pragma once

#include <tare/dataset.hpp>

namespace tare {

/// Flips and shifts each example by its own draws, as if they began at row `first` of a batch. Its
/// first input has the channels second. Labels and further inputs that are maps of that input move
/// with it. Throws on one that may be a map but cannot follow, and unless the first input is
/// images, volumes, or sequences that all the rest follows.
Batch augment(const Batch& batch, const BatchOptions& options, Generator generator, Index first);

}  // namespace tare
