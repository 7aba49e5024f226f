// Running a model over a data set, a batch at a time. Nothing is recorded.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <tare/dataset.hpp>
#include <tare/model_call.hpp>
#include <tare/module.hpp>
#include <vector>

namespace tare {

/// From 0 to 1. Precision is NaN for a class that is never the answer, recall for one with no
/// examples.
struct ClassScores {
  std::string name{};
  Index examples = 0;  ///< Of label maps, the positions.
  double precision = 0;
  double recall = 0;

  /// Intersection over union, TP / (TP + FP + FN), and the Dice or F1 score, 2 TP / (2 TP + FP +
  /// FN). They are NaN for a class that is in neither the labels nor the answers.
  double iou() const;
  double dice() const;
};

/// Scores over all the labels that count, as if they were one batch. What does not apply is NaN. A
/// structured binding names the first two fields.
struct Evaluation {
  double loss = 0;      ///< Cross-entropy, or for float targets the squared error.
  double accuracy = 0;  ///< From 0 to 1; of label maps, over the positions.
  double rmse = std::numeric_limits<double>::quiet_NaN();  ///< In the targets' own units.

  /// Of label maps: the means over the classes that have one, a background class too.
  double iou = std::numeric_limits<double>::quiet_NaN();
  double dice = std::numeric_limits<double>::quiet_NaN();

  std::vector<ClassScores> classes{};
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

  /// Of label maps, as in Evaluation. A structured binding names the fields before these.
  double iou = std::numeric_limits<double>::quiet_NaN();
  double dice = std::numeric_limits<double>::quiet_NaN();
};

/// One line for a person.
std::string summary_of(const Assessment& assessment);

/// How outputs are read.
struct EvaluateOptions {
  std::optional<Layout> output_layout{};  ///< As in FitOptions.
};

/// Scores a model in eval mode, and leaves it in the mode that it had. Throws if its outputs do not
/// fit the labels, or if all of those are ignored.
Evaluation evaluate(Layer& model, const Batches& batches);
Evaluation evaluate(const ModelCall& model, const Batches& batches,
                    const EvaluateOptions& options = {});

/// Replaces the running statistics of the model's batch norms with those of these batches.
/// <tare/batch_norm_tools.hpp> has the details.
void recompute_batch_norm(Layer& model, const Batches& batches);
void recompute_batch_norm(const ModelCall& model, const Batches& batches);

}  // namespace tare

template <>
struct std::tuple_size<tare::Evaluation>
    : tare::detail::BoundFields<&tare::Evaluation::loss, &tare::Evaluation::accuracy> {};
template <std::size_t i>
struct std::tuple_element<i, tare::Evaluation> : tare::detail::BoundField<i, tare::Evaluation> {};

template <>
struct std::tuple_size<tare::Assessment>
    : tare::detail::BoundFields<&tare::Assessment::split, &tare::Assessment::score,
                                &tare::Assessment::baseline, &tare::Assessment::beats_baseline,
                                &tare::Assessment::commonest_class, &tare::Assessment::classes,
                                &tare::Assessment::auc> {};
template <std::size_t i>
struct std::tuple_element<i, tare::Assessment> : tare::detail::BoundField<i, tare::Assessment> {};
