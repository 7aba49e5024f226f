#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <tare/tare.hpp>

#include "commands.hpp"
#include "lib/fail.hpp"
#include "progress.hpp"
#include "train/sources.hpp"

namespace tare::command {
namespace {

namespace fs = std::filesystem;

// Before training, so that a run is not lost to a folder that it cannot write.
void prepare_folder(const fs::path& folder, bool overwrite) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  if (error) fail("--out: '{}' cannot be written: {}", folder.string(), error.message());
  if (!overwrite && fs::exists(model_file(folder), error)) {
    fail("{}: there is already a model here; name another --out, or add --overwrite",
         model_file(folder).string());
  }
}

struct Epoch {
  Index number = 0;
  Index step = 0;
  double train_loss = 0;
  Evaluation test;
  double ms_per_step = 0;
};

void print(const Epoch& epoch, bool json) {
  if (json) {
    std::cout << nlohmann::ordered_json{{"epoch", epoch.number},
                                        {"step", epoch.step},
                                        {"train_loss", epoch.train_loss},
                                        {"test_loss", epoch.test.loss},
                                        {"test_accuracy", epoch.test.accuracy},
                                        {"ms_per_step", epoch.ms_per_step}};
  } else {
    std::cout << fmt::format(
        "epoch {}  step {}  train loss {:.4f}  test loss {:.4f}  test accuracy {:.2f}%  {:.3g} "
        "ms/step",
        epoch.number, epoch.step, epoch.train_loss, epoch.test.loss, 100 * epoch.test.accuracy,
        epoch.ms_per_step);
  }
  std::cout << std::endl;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

class Run {
 public:
  Run(const Train& flags, const DataSplit& data, const ModelSpec& spec, Sequential& model)
      : flags_{flags},
        data_{data},
        model_{model},
        // A last batch of one row has no variance for the mlp's batch norm.
        drop_last_{spec.model == "mlp" && spec.norm == "batch" &&
                   data.train.size() > flags.batch_size &&
                   data.train.size() % flags.batch_size == 1},
        scheduled_steps_{flags.epochs *
                         data.train.batches(flags.batch_size, {.drop_last = drop_last_}).size()},
        last_step_{std::min(flags.steps.value_or(scheduled_steps_), scheduled_steps_)},
        schedule_{one_cycle(flags.peak_rate, scheduled_steps_)},
        progress_{last_step_, flags.epochs, spec.example.rank() == 3 ? "images" : "examples"} {}

  bool is_done() const { return step_ == last_step_; }

  Epoch next_epoch() {
    ++epoch_;
    const Batches batches = data_.train.batches(
        flags_.batch_size,
        {.shuffle = true, .drop_last = drop_last_, .layout = flags_.layout, .dtype = flags_.dtype});
    std::vector<double> milliseconds;
    double total_loss = 0;
    Index examples = 0;
    for (Index i = 0; i < batches.size() && !is_done(); ++i) {
      const auto start = Progress::Clock::now();
      const Batch batch = batches[i];
      const double loss = update(batch);
      milliseconds.push_back(
          std::chrono::duration<double, std::milli>{Progress::Clock::now() - start}.count());
      total_loss += loss * static_cast<double>(batch.labels.size());
      examples += batch.labels.size();
      progress_.step(epoch_, batch.labels.size(), loss);
    }
    const Evaluation test = evaluate(
        model_,
        data_.test.batches(flags_.batch_size, {.layout = flags_.layout, .dtype = flags_.dtype}));
    require_finite(test.loss);
    progress_.clear();
    return {epoch_, step_, total_loss / static_cast<double>(examples), test, median(milliseconds)};
  }

 private:
  void require_finite(double loss) const {
    if (!std::isfinite(loss))
      fail("train: the loss is {} after step {}; try a lower --lr than {}", loss, step_,
           flags_.peak_rate);
  }

  double update(const Batch& batch) {
    Tape tape;
    const Tensor loss = cross_entropy(model_(batch.inputs), batch.labels);
    require_finite(loss.item());
    optimizer_.set_learning_rate(schedule_(step_++));
    optimizer_.step(tape.gradient(loss, parameters_));
    return loss.item();
  }

  const Train& flags_;
  const DataSplit& data_;
  Sequential& model_;
  bool drop_last_;
  Index scheduled_steps_;
  Index last_step_;
  Schedule schedule_;
  Progress progress_;
  Parameters parameters_ = model_.parameters();
  AdamW optimizer_{parameters_, {.weight_decay = 0.01}};
  Index epoch_ = 0;
  Index step_ = 0;
};

}  // namespace

int train(const Train& flags, bool json) {
  if (!(flags.peak_rate > 0) || std::isinf(flags.peak_rate))
    fail("--lr: {} is not a positive number", flags.peak_rate);
  const DataSplit data = load_dataset(flags.data);
  const ModelSpec spec{flags.model, flags.norm, example_shape(data.train), data.train.classes()};
  manual_seed(flags.seed);
  Sequential model = build_model(spec, flags.layout);
  const bool is_mixed = flags.dtype == DType::bf16;  // the weights then stay f32
  const MixedPrecision precision{is_mixed ? DType::bf16 : DType::f32};
  if (!is_mixed) model.to(flags.dtype);
  if (flags.out) prepare_folder(*flags.out, flags.overwrite);

  Index weights = 0;
  for (const auto& [name, parameter] : model.parameters()) weights += parameter.value().size();
  std::cerr << fmt::format("{} (norm: {}, {} weights) on {} examples; {}, {}, {}, threads: {}\n",
                           spec.model, spec.norm, weights, data.train.size(), flags.dtype,
                           flags.layout, instruction_set(), num_threads());

  for (Run run{flags, data, spec, model}; !run.is_done();) print(run.next_epoch(), json);
  if (flags.out) {
    save_model(model, spec, model_file(*flags.out));
    std::cerr << "saved " << model_file(*flags.out).string() << '\n';
  }
  return 0;
}

}  // namespace tare::command
