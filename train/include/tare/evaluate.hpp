// Running a model over a data set, a batch at a time. Nothing is recorded.
#pragma once

#include <tare/dataset.hpp>
#include <tare/module.hpp>

namespace tare {

/// Means over the examples.
struct Evaluation {
  double loss = 0;      ///< Cross-entropy.
  double accuracy = 0;  ///< From 0 to 1.
};

/// Judges a classifier in eval mode, and leaves it in the mode that it had.
Evaluation evaluate(Layer& model, const Batches& batches);

/// Replaces the running statistics of the model's batch norms with those of these batches.
/// <tare/batch_norm_tools.hpp> has the details.
void recompute_batch_norm(Layer& model, const Batches& batches);

}  // namespace tare
