// A model's answers on a data set, summed up and one by one.
#pragma once

#include <tare/fit.hpp>

#include "called_model.hpp"
#include "confusions.hpp"
#include "train/ranks.hpp"

namespace tare {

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

/// Of an example whose labels are a map: the fraction of wrong positions, or the RMSE.
struct MapError {
  Index row;
  double error;
};

/// The scores and classes are those of all ranks, and the rest this rank's. Only the loss is known
/// unless the outputs are one class or value for each label.
struct Judgement {
  Scores scores;
  std::vector<ClassScores> classes;
  Confusions confusions;
  std::vector<Answer> answers;  ///< Empty for maps.
  std::vector<MapError> maps;   ///< Label maps, or float targets that are images or volumes.

  /// Of always answering the mean of the float targets.
  double rmse_of_mean = std::numeric_limits<double>::quiet_NaN();
};

/// In eval mode, with nothing recorded. The ranks take the batches in turn. Throws if there are
/// examples, but none that counts in the loss.
Judgement judge(CalledModel& model, const Batches& batches, const FitOptions& options,
                Ranks& ranks);

/// The same as `fit` does it, with nothing drawn from the default generator.
Judgement judge(CalledModel& model, const Dataset& data, const FitOptions& options, Ranks& ranks);

}  // namespace tare
