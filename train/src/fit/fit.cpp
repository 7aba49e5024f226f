#include <algorithm>
#include <chrono>
#include <tare/formats.hpp>
#include <tare/tape.hpp>

#include "assessment.hpp"
#include "autograd/profile.hpp"
#include "identity.hpp"
#include "interruption.hpp"
#include "judging.hpp"
#include "layers/unlisted.hpp"
#include "lib/fail.hpp"
#include "lib/file.hpp"
#include "lib/storage.hpp"
#include "objective.hpp"
#include "progress.hpp"
#include "report.hpp"
#include "run_folder.hpp"
#include "setup.hpp"

namespace tare {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto longest_unsaved = std::chrono::minutes{1};

// A checkpoint holds every epoch's figures. So that a run's time stays linear in its epochs, one of
// more than this many is saved less often than each epoch, but still each minute.
constexpr Index epochs_saved_singly = 256;

class Run {
 public:
  // `given` is `train`, with any validation rows that were held out of it.
  Run(CalledModel& model, const Dataset& given, const Dataset& train, const Dataset* validation,
      const Dataset* test, const FitOptions& options)
      : model_{model}, train_{train}, validation_{validation}, test_{test}, options_{options} {
    model.train();
    parameters_.insert(parameters_.end(), of_loss_.begin(), of_loss_.end());
    drop_last_ = train.size() > options.batch_size && train.size() % options.batch_size == 1 &&
                 needs_two_rows(model, train, options);
    batches_ = train.batches(options.batch_size, {.drop_last = drop_last_}).size();
    if (options.epochs > max_elements / batches_)
      fail("fit: {} epochs of {} steps are past the limit of 2^40", options.epochs, batches_);
    scheduled_steps_ = options.epochs * batches_;
    last_step_ = std::min(options.steps.value_or(scheduled_steps_), scheduled_steps_);
    if (options.optimizer == nullptr) {
      own_optimizer_.emplace(parameters_, AdamWOptions{.weight_decay = options.weight_decay});
      if (!schedule_) schedule_ = one_cycle(options.learning_rate, scheduled_steps_);
    }
    if (options.out.empty() && ranks_.count == 1) return;
    if (!options.out.empty() && ranks_.rank == 0) folder_.emplace(options);
    if (!options.out.empty()) interruption_.emplace();
    identity_ = identity_of(train, options.batch_size);
    add_checksum(identity_, "train_checksum", &given);
    add_checksum(identity_, "test_checksum", test);
    if (folder_ && folder_->resumes) resume(given);
    if (ranks_.count > 1) follow_rank_0();
  }

  FitResult run() {
    bool goes_on = agree(true);
    std::optional<EpochMetrics> cut_short;
    bool is_saved = true;
    while (goes_on && progress_.step < last_step_ && !is_out_of_patience() && !is_interrupted()) {
      goes_on = train_epoch();
      const bool is_finished = progress_.position == batches_;
      if (is_finished && progress_.examples == 0)
        fail(
            "fit: none of the {} training examples counts in the loss; all their labels are "
            "ignored",
            train_.size());
      if (!is_finished && is_interrupted()) save_checkpoint();  // before anything that takes time
      const EpochMetrics metrics = measure();
      if (is_finished) {
        end_epoch(metrics);
      } else {
        cut_short = metrics;
      }
      goes_on = options_.on_epoch(metrics) && goes_on;
      const Index epochs = std::ssize(progress_.history);
      is_saved = !is_finished || epochs % divide_up(epochs, epochs_saved_singly) == 0 ||
                 Clock::now() - last_saved_ > longest_unsaved;
      if (is_saved) save_checkpoint();
      if (is_finished && folder_) {
        save_model();
        folder_->append_metrics(progress_.history);
      }
      goes_on = agree(goes_on);
    }
    if (!is_saved) save_checkpoint();

    FitResult result{.end = is_out_of_patience()                 ? FitEnd::out_of_patience
                            : progress_.step >= scheduled_steps_ ? FitEnd::finished
                            : is_interrupted()                   ? FitEnd::interrupted
                                                                 : FitEnd::stopped,
                     .history = progress_.history,
                     .best_epoch = progress_.best_epoch};
    if (!cut_short && progress_.position > 0) cut_short = measure();  // resumed with nothing to do
    if (cut_short) result.history.push_back(*cut_short);
    if (progress_.best_epoch > 0) {
      load_state_dict(model_, progress_.best);
      result.history.emplace_back(progress_.history[progress_.best_epoch - 1]).kept = true;
    }
    model_.eval();
    if (ranks_.rank == 0 && progress_.step > 0) conclude(result);
    ranks_.wait("the end of fit");  // no rank returns before the files are written
    return result;
  }

 private:
  Optimizer& optimizer() { return own_optimizer_ ? *own_optimizer_ : *options_.optimizer; }
  bool is_interrupted() const { return is_interrupted_; }

  // Whether every rank `goes_on`. A signal counts from here, so that all stop at the same step.
  bool agree(bool goes_on) {
    double votes[] = {goes_on ? 0.0 : 1.0, interruption_ && interruption_->has_come() ? 1.0 : 0.0};
    ranks_.sum("the vote on going on", votes);
    is_interrupted_ = votes[1] > 0;
    return votes[0] == 0;
  }

  bool is_out_of_patience() const {
    return options_.patience > 0 && progress_.best_epoch > 0 &&
           std::ssize(progress_.history) - progress_.best_epoch >= options_.patience;
  }

  void require_finite(double loss) const {
    if (std::isfinite(loss)) return;
    fail("fit: the loss is {} after step {}; try a lower learning rate (--lr) than {}", loss,
         progress_.step, own_optimizer_ && !options_.schedule ? options_.learning_rate : rate_);
  }

  // One step may reach no parameter, as when a block is skipped at random; a whole epoch may not.
  void require_training(const Gradients& gradients) {
    has_trained_ = has_trained_ || gradients.size() == 0 ||
                   std::any_of(gradients.begin(), gradients.end(), [&](const auto& entry) {
                     return gradients.is_used(entry.parameter);
                   });
    if (has_trained_ || progress_.step + 1 != batches_) return;
    fail(
        "fit: in a whole epoch the loss depended on none of the {} trainable parameters; compute "
        "it from the outputs with Tensor ops, outside NoRecord and stop_gradient",
        gradients.size());
  }

  // An epoch that was resumed draws its order again from where it first did.
  Batches shuffled() {
    if (progress_.position == 0) progress_.epoch_start = default_generator();
    Generator again = progress_.epoch_start;
    return train_.batches(options_.batch_size,
                          {.shuffle = true,
                           .drop_last = drop_last_,
                           .layout = options_.layout,
                           .dtype = options_.dtype,
                           .generator = progress_.position == 0 ? nullptr : &again,
                           .flip = options_.flip,
                           .crop = options_.crop});
  }

  // False if a callback stopped it.
  bool train_epoch() {
    const Batches batches = ranks_.share(shuffled());
    while (true) {
      const Clock::time_point start = Clock::now();
      Profile::skip();
      ranks_.part_generators();  // at each step, so that rank 0's is all that a resume needs
      Batch share = batches[progress_.position];
      Profile::charge("(batch)");
      const Index examples =
          std::min(options_.batch_size, train_.size() - progress_.position * options_.batch_size);
      const double loss = update(std::move(share), examples);
      progress_.add(loss, examples,
                    std::chrono::duration<double, std::milli>{Clock::now() - start}.count());
      if (!agree(options_.on_step(
              {std::ssize(progress_.history) + 1, progress_.step, last_step_, examples, loss})))
        return false;
      if (progress_.position == batches_ || progress_.step == last_step_ || is_interrupted())
        return true;
      // A run that replaces another does so at once, or a resume could find the old one.
      if (options_.overwrite && progress_.step == 1) save_checkpoint();
      if (options_.checkpoint_steps > 0 ? progress_.step % options_.checkpoint_steps == 0
                                        : start - last_saved_ > longest_unsaved)
        save_checkpoint();
    }
  }

  // Returns the loss of the whole batch, which has so many `examples`; or NaN if none counts.
  double update(Batch share, Index examples) {
    // Not every model can take an empty batch, so a rank with no rows runs one that does not count.
    const bool counts = share.inputs.shape()[0] > 0;
    if (!counts) share = train_.batches(1, {.layout = options_.layout, .dtype = options_.dtype})[0];
    // A share of one row may have no variance of its own.
    const bool syncs = ranks_.syncs_batch_norm || examples < Index{2} * ranks_.count;
    const SharedBatches norms{syncs ? ranks_.reducer(counts) : nullptr};

    Tape tape;
    const auto [loss, own_weight] = loss_of("fit", model_.outputs(share), share, options_);
    const double weight = counts ? own_weight : 0;
    const Ranks::Mean whole = ranks_.mean("the mean of the losses", loss.item(), weight);
    if (ranks_.count > 1) Profile::charge("(all-reduce)");
    if (whole.weight == 0) return NAN;
    require_finite(whole.value);
    if (schedule_) optimizer().set_learning_rate(schedule_(progress_.step));
    rate_ = optimizer().learning_rate();
    const Gradients gradients = ranks_.gradient(tape, loss, parameters_, weight / whole.weight,
                                                {.allow_unused = true}, counts);
    require_training(gradients);
    optimizer().step(gradients);
    Profile::charge("(optimizer)", &Profile::Seconds::backward);
    return whole.value;
  }

  EpochMetrics measure() {
    ranks_.broadcast(Checkpoint{}.add("model", model_));  // buffers may have followed the shares
    EpochMetrics metrics = progress_.metrics();
    for (const auto& [data, scores] :
         {std::pair{validation_, &metrics.validation}, {test_, &metrics.test}}) {
      if (data == nullptr) continue;
      last_judgement_ = judge(model_, *data, options_, ranks_);
      *scores = last_judgement_.scores;
      require_finite(scores->loss);
    }
    return metrics;
  }

  void end_epoch(const EpochMetrics& metrics) {
    progress_.end_epoch(metrics);
    if (options_.patience == 0) return;
    if (progress_.best_epoch == 0 ||
        metrics.validation.loss < progress_.history[progress_.best_epoch - 1].validation.loss) {
      progress_.best_epoch = metrics.epoch;
      progress_.best = state_dict(model_);
    }
  }

  Checkpoint checkpoint_with(StateDict& progress, StateDict& identity) {
    for (std::size_t i = 0; i < of_loss_.size(); ++i)
      loss_state_[std::to_string(i)] = of_loss_[i].parameter.value();
    Checkpoint parts = options_.also_saved;
    if (!of_loss_.empty()) parts.add("fit_loss", loss_state_);
    return parts.add("model", model_)
        .add("optimizer", optimizer())
        .add("fit", progress)
        .add("data", identity);
  }

  void restore_loss_state() {
    for (std::size_t i = 0; i < of_loss_.size(); ++i) {
      const auto stored = loss_state_.find(std::to_string(i));
      if (stored != loss_state_.end()) of_loss_[i].parameter.assign(stored->second);
    }
  }

  void save_checkpoint() {
    if (!folder_) return;
    StateDict progress = progress_.pack();
    checkpoint_with(progress, identity_).save(folder_->checkpoint);
    last_saved_ = Clock::now();
  }

  // The data are checked first, so that a refusal leaves the model as it was.
  void resume(const Dataset& data) {
    const std::string source = folder_->checkpoint.string();
    StateDict progress;
    StateDict identity;
    Checkpoint{}
        .add("fit", progress)
        .add("data", identity)
        .load(folder_->checkpoint, {.only_these = true});
    migrate_identity(identity, data);
    if (const std::optional<std::string> name = first_difference(identity, identity_)) {
      if (name != "examples" && name != "batch_size")
        fail("{}: the run began on other data than these", source);
      fail("{}: the run began with {} {}, not {}", source, *name, identity[*name].item(),
           identity_[*name].item());
    }
    progress_ = RunProgress::unpack(progress, batches_, source);
    checkpoint_with(progress, identity).load(folder_->checkpoint);
    restore_loss_state();
  }

  // Only rank 0 has read the checkpoint, so the ranks need no folder in common.
  void follow_rank_0() {
    const auto size_of_set = [](const Dataset* data) { return data != nullptr ? data->size() : 0; };
    const StateDict own_settings{
        {"learning rate", scalar(own_optimizer_ ? options_.learning_rate : 0).value()},
        {"number of steps", tensor({scheduled_steps_, last_step_}).value()},
        {"patience", scalar(options_.patience).value()},
        {"flip or crop", tensor({Index{options_.flip}, options_.crop}).value()},
        {"validation or test set", tensor({size_of_set(validation_), size_of_set(test_)}).value()}};
    StateDict settings = own_settings;
    StateDict progress = progress_.pack();
    StateDict identity = identity_;
    Index saves = folder_ ? 1 : 0;
    ranks_.broadcast(checkpoint_with(progress, identity));
    restore_loss_state();
    ranks_.broadcast(Checkpoint{}.add("settings", settings).add("saves", saves));
    if (const auto name = first_difference(identity, identity_))
      fail("fit: its {} not the same as rank 0's",
           name == "batch_size" ? "batch size is" : "data are");
    if (const auto name = first_difference(settings, own_settings))
      fail("fit: its {} is not the same as rank 0's", *name);
    if (saves != 0 && !interruption_) interruption_.emplace();
    progress_ = RunProgress::unpack(progress, batches_, "rank 0's state");
  }

  // Assesses the final weights, and writes the run's files.
  void conclude(FitResult& result) {
    // A further pass over the training data is made only for a run with a folder or a title.
    const bool has_held_out = test_ != nullptr || validation_ != nullptr;
    if (!folder_ && !has_held_out && options_.title == FitOptions{}.title) return;
    if (folder_) save_model();
    const auto [data, split] = test_ != nullptr         ? std::pair{test_, "test"}
                               : validation_ != nullptr ? std::pair{validation_, "validation"}
                                                        : std::pair{&train_, "training"};
    if (folder_ || !has_held_out || ranks_.count > 1 || progress_.best_epoch > 0) {
      Ranks alone;
      FitOptions reading = options_;
      reading.batch_size = divide_up(options_.batch_size, ranks_.count);
      last_judgement_ = judge(model_, *data, reading, alone);
    }
    result.history.back().assessment = assess(last_judgement_, split);
    if (!folder_) return;
    folder_->write_metrics(result.history);
    replace_file(folder_->report,
                 report_of({options_, result, progress_, *data, split, last_judgement_, model_}));
  }

  void save_model() const {
    write_safetensors(
        {progress_.best.empty() ? state_dict(model_) : progress_.best, options_.metadata},
        folder_->model);
  }

  CalledModel& model_;
  const Dataset& train_;
  const Dataset* validation_;
  const Dataset* test_;
  const FitOptions& options_;
  Ranks& ranks_ = Ranks::current();
  const SharedBatches outside_a_step_{nullptr};
  const UnlistedParameters unlisted_{model_, refusal_by("fit")};
  Parameters parameters_ = model_.parameters();
  Parameters of_loss_ = parameters_beside(model_, options_.optimizer);
  StateDict loss_state_;  // their values, by position, on the way to or from a checkpoint
  bool has_trained_ = false;
  std::optional<AdamW> own_optimizer_;
  Schedule schedule_ = options_.schedule;
  double rate_ = options_.learning_rate;
  bool drop_last_;
  Index batches_;
  Index scheduled_steps_;
  Index last_step_;
  RunProgress progress_;
  Judgement last_judgement_;         // of the test split, or else of the validation data
  std::optional<RunFolder> folder_;  // rank 0's
  std::optional<Interruption> interruption_;
  bool is_interrupted_ = false;
  StateDict identity_;  // of the data
  Clock::time_point last_saved_ = Clock::now();
};

FitResult fit_with_test(CalledModel& model, const Dataset& data, const Dataset* test,
                        const FitOptions& options) {
  check_fit(data, options);
  if (test != nullptr && test->size() == 0) test = nullptr;
  if (options.validation != nullptr && options.validation->size() == 0)
    fail("fit: the validation set is empty");
  if (options.validation != nullptr || (options.validation_share == 0 && options.patience == 0))
    return Run{model, data, data, options.validation, test, options}.run();
  const auto [kept, held] = hold_out(
      data, options.validation_share > 0 ? options.validation_share : usual_validation_share);
  return Run{model, data, kept, &held, test, options}.run();
}

FitResult fit_on_all_ranks(const ModelCall& model, const Dataset& data, const Dataset* test,
                           const FitOptions& options) {
  try {
    Ranks::current().wait("fit");
    CalledModel called{"fit", model};
    return fit_with_test(called, data, test, options);
  } catch (const std::exception& error) {
    Ranks::current().fail_together(error.what());
    throw;
  }
}

}  // namespace

FitResult fit(Layer& model, const Dataset& data, const FitOptions& options) {
  return fit(call_of(model), data, options);
}

FitResult fit(Layer& model, const DataSplit& data, const FitOptions& options) {
  return fit(call_of(model), data, options);
}

FitResult fit(const ModelCall& model, const Dataset& data, const FitOptions& options) {
  return fit_on_all_ranks(model, data, nullptr, options);
}

FitResult fit(const ModelCall& model, const DataSplit& data, const FitOptions& options) {
  return fit_on_all_ranks(model, data.train, &data.test, options);
}

}  // namespace tare
