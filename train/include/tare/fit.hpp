// The training loop. docs/training.md shows it at work.
#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <tare/checkpoint.hpp>
#include <tare/dataset.hpp>
#include <tare/evaluate.hpp>
#include <tare/schedules.hpp>
#include <type_traits>
#include <vector>

namespace tare {

/// How a model does on some examples. What does not apply is NaN. A structured binding names the
/// first three fields.
struct Scores {
  double loss = std::numeric_limits<double>::quiet_NaN();
  double accuracy = std::numeric_limits<double>::quiet_NaN();  ///< From 0 to 1.

  /// Of float targets, in their own units.
  double rmse = std::numeric_limits<double>::quiet_NaN();

  /// Of label maps, as in Evaluation.
  double iou = std::numeric_limits<double>::quiet_NaN();
  double dice = std::numeric_limits<double>::quiet_NaN();
};

/// What is known after an update.
struct StepMetrics {
  Index epoch = 0;      ///< From 1.
  Index step = 0;       ///< Updates since the run began, this one included.
  Index last_step = 0;  ///< Where the run will stop, if nothing stops it earlier.
  Index examples = 0;   ///< In this batch.
  double loss = 0;      ///< NaN if all its labels are ignored; it then changes no weight.
};

/// What is known after an epoch, finished or cut short.
struct EpochMetrics {
  Index epoch = 0;
  Index step = 0;
  double train_loss = 0;  ///< The mean over the epoch, as the weights changed.
  Scores validation{};
  Scores test{};

  /// The median time to fetch a batch, go forward and backward, and update.
  double ms_per_step = 0;

  bool kept = false;  ///< It repeats the figures of the epoch whose weights `patience` kept.

  /// In the last record of a result, on rank 0, if the outputs are one class or value for each
  /// target. With neither test nor validation data, it needs an `out` folder.
  std::optional<Assessment> assessment{};
};

/// One line of JSON, as in metrics.jsonl, without its newline.
std::string to_json(const EpochMetrics& metrics);

/// A function to be told of something. If it returns a bool, false stops the run.
template <class Metrics>
class Callback {
 public:
  Callback() = default;

  template <std::invocable<const Metrics&> Function>
  requires(!std::same_as<Function, Callback>) Callback(Function function)
      : function_{[function](const Metrics& metrics) mutable -> bool {
          if constexpr (std::is_void_v<std::invoke_result_t<Function&, const Metrics&>>) {
            return function(metrics), true;
          } else {
            return function(metrics);
          }
        }} {}

  /// Whether to go on.
  bool operator()(const Metrics& metrics) const { return !function_ || function_(metrics); }

 private:
  std::function<bool(const Metrics&)> function_;
};

/// What `patience` holds out if there are no validation data.
inline constexpr double usual_validation_share = 0.1;

/// How to train. What a pointer points to must outlive the call.
struct FitOptions {
  Index epochs = 3;
  Index batch_size = 64;

  /// With no optimizer, it is AdamW under a one-cycle schedule that peaks at this rate.
  double learning_rate = 3e-3;

  /// Your own keeps its rate, unless there is a schedule. It also trains its parameters that only
  /// `loss` reads.
  Optimizer* optimizer = nullptr;
  Schedule schedule{};

  /// A mean over the batch. By default it is cross-entropy, or for float targets the squared error.
  std::function<Tensor(const Tensor& outputs, const Tensor& targets)> loss{};

  const Dataset* validation = nullptr;
  double validation_share = 0;  ///< Without `validation`, this share of the data is held out.

  /// Stops after this many epochs without a lower validation loss, and ends with the best weights.
  /// With no validation data, a tenth is held out. 0 is never.
  Index patience = 0;

  bool flip = false;  ///< As in BatchOptions, for the training batches.
  Index crop = 0;
  Layout layout = Layout::nchw;
  DType dtype = DType::f32;

  std::optional<Index> steps{};  ///< Stops early, at that step of the schedule.
  Callback<StepMetrics> on_step{};
  Callback<EpochMetrics> on_epoch{};

  /// A folder for model.safetensors, checkpoint.safetensors, metrics.jsonl and report.html. With
  /// one, SIGINT and SIGTERM save the run and end it.
  std::filesystem::path out{};
  bool resume = false;     ///< Go on from its checkpoint, if it has one.
  bool overwrite = false;  ///< Replace a run that is there.

  /// Save after every so many steps, and each epoch (past the 256th, only some). With 0 it is each
  /// minute instead.
  Index checkpoint_steps = 0;
  Checkpoint also_saved{};  ///< Further parts, such as a callback's own state.
  std::map<std::string, std::string> metadata{};  ///< For model.safetensors.
  std::string title{};                            ///< Of the report.

  /// What `loss` divides by, if that is not the number of rows: with class weights, the sum of the
  /// labels' weights. Ranks, and the batches of an evaluation, are weighed by it.
  std::function<double(const Tensor& targets)> loss_weight{};

  double weight_decay = 0.01;  ///< Of the AdamW that is made when there is no `optimizer`.

  /// Where the outputs have their classes or channels. By default it is `layout`, or else wherever
  /// they fit the labels. Outputs [N, T, classes] need `nhwc` if T can be the number of classes.
  std::optional<Layout> output_layout{};
};

/// Why a run ended. After `stopped` (by `steps` or a callback) and `interrupted` it can resume.
enum class FitEnd { finished, out_of_patience, stopped, interrupted };

/// What happened.
struct FitResult {
  FitEnd end = FitEnd::finished;

  /// From the run's beginning, if it was resumed too. The last record describes the model's
  /// weights: with patience, it is a further one that is marked `kept`.
  std::vector<EpochMetrics> history{};

  Index best_epoch = 0;  ///< With patience, the one whose weights are kept.
};

/// Trains the model, shuffling with the default generator, and leaves it in eval mode. A last batch
/// of one row is left out if a batch norm could not take it. Throws if the loss is not finite, if
/// `out` holds another run, if its checkpoint does not fit the model, the data or the batch
/// size, or if the model's `forward` reads a trainable parameter that `visit` leaves out. While a
/// DataParallel (<tare/mpi.hpp>) lives, every rank must call it, and they share the work.
FitResult fit(Layer& model, const Dataset& data, const FitOptions& options = {});

/// The same, and each epoch is judged on the test split too.
FitResult fit(Layer& model, const DataSplit& data, const FitOptions& options = {});

/// Those two for a module that takes several inputs. They also throw if it takes another number
/// than a batch has.
FitResult fit(const ModelCall& model, const Dataset& data, const FitOptions& options = {});
FitResult fit(const ModelCall& model, const DataSplit& data, const FitOptions& options = {});

}  // namespace tare

template <>
struct std::tuple_size<tare::Scores>
    : tare::detail::BoundFields<&tare::Scores::loss, &tare::Scores::accuracy, &tare::Scores::rmse> {
};
template <std::size_t i>
struct std::tuple_element<i, tare::Scores> : tare::detail::BoundField<i, tare::Scores> {};
