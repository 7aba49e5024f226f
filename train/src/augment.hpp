#pragma once

#include <tare/dataset.hpp>

namespace tare {

/// Flips and shifts each of the images [N, C, H, W] by its own draws, as if they began at row
/// `first` of a batch, and moves targets that are images with them. Throws on inputs of any other
/// rank, and on targets that may be images but cannot follow.
Batch augment(const Batch& batch, const BatchOptions& options, Generator generator, Index first);

}  // namespace tare
