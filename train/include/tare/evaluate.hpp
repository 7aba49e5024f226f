// Running a model over a data set, a batch at a time. Nothing is recorded.
#pragma once

#include <limits>
#include <string>
#include <tare/dataset.hpp>
#include <tare/module.hpp>
#include <vector>

namespace tare {

/// Means over the examples.
struct Evaluation {
  double loss = 0;      ///< Cross-entropy.
  double accuracy = 0;  ///< From 0 to 1.
};

/// From 0 to 1. Precision is NaN for a class that is never the answer, recall for one with no
/// examples.
struct ClassScores {
  std::string name{};
  Index examples = 0;
  double precision = 0;
  double recall = 0;
};

/// How a run's final weights compare with a model that ignores its inputs.
struct Assessment {
  std::string
      split{};       ///< The examples that it is measured on: "test", "validation" or "training".
  double score = 0;  ///< The accuracy; or, with no classes, the RMSE in the targets' own units.

  /// The same score for always answering those examples' commonest class, or their mean.
  double baseline = 0;
  bool beats_baseline = false;
  std::string commonest_class{};

  std::vector<ClassScores> classes{};
  double auc = std::numeric_limits<double>::quiet_NaN();  ///< Under the ROC curve, of two classes.
};

/// One line for a person.
std::string summary_of(const Assessment& assessment);

/// Judges a classifier in eval mode, and leaves it in the mode that it had.
Evaluation evaluate(Layer& model, const Batches& batches);

/// Replaces the running statistics of the model's batch norms with those of these batches.
/// <tare/batch_norm_tools.hpp> has the details.
void recompute_batch_norm(Layer& model, const Batches& batches);

}  // namespace tare
