// A model's answers on a data set, summed up and one by one.
#pragma once

#include <tare/fit.hpp>

#include "train/ranks.hpp"

namespace tare {

/// The options' loss, or the usual one for such targets.
Tensor loss_of(const FitOptions& options, const Tensor& outputs, const Tensor& targets);

/// What that loss is a mean over: the rows, or the labels that the usual one does not ignore.
double loss_weight(const FitOptions& options, const Batch& batch);

/// For a class: its number, and how sure the model is of its own. For float targets: the values in
/// the user's units, of the target that is furthest off.
struct Answer {
  Index row;
  double truth;
  double given;
  double badness;  ///< -log of the true class's probability, or the distance.
  double confidence;
  double log_odds = 0;  ///< Of class 1 against class 0.
};

struct Judgement {
  Scores scores;
  std::vector<Answer>
      answers;  ///< Empty unless the outputs are one class or value for each target.
  Index classes = 0;

  /// Of always answering the mean of this rank's float targets.
  double rmse_of_mean = std::numeric_limits<double>::quiet_NaN();
};

/// In eval mode, with nothing recorded and nothing drawn from the default generator. The ranks
/// take the batches in turn: the scores are those of all, and the answers this rank's.
Judgement judge(Layer& model, const Dataset& data, const FitOptions& options, Ranks& ranks);

}  // namespace tare
