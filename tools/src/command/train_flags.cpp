// The flags of `train` and `predict`.
#include <fmt/ranges.h>

#include "flags.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "tensor_files.hpp"

namespace tare::command {
namespace {

void add_reading_flags(CLI::App& app, ReadOptions& read) {
  app.option_defaults()->group("How a table is spelled, where it cannot be told");
  app.add_option("--encoding", read.encoding, "Such as windows-1252 or utf-16")
      ->capture_default_str();
  const auto set_separator = [&read](const std::string& text) {
    if (text.size() != 1 && text != "tab" && text != "\\t")
      fail("--separator: '{}' is not one character, or tab", text);
    read.separator = text.size() == 1 ? text[0] : '\t';
  };
  app.add_option_function<std::string>(
      "--separator", set_separator,
      "One character, or tab; a space stands for any run of spaces and tabs");
  add_named<char>(app, "--decimal", read.decimal, {{"point", '.'}, {"comma", ','}},
                  "The decimal mark");
  add_named<DateOrder>(app, "--dates", read.dates,
                       {{"dmy", DateOrder::day_first},
                        {"mdy", DateOrder::month_first},
                        {"ymd", DateOrder::year_first}},
                       "The day, the month or the year first");
  app.add_flag_callback(
      "--no-header", [&read] { read.header = false; }, "The columns are named 1, 2 and so on");
  add_list(app, "--missing", read.missing, "A word or number that stands for an empty cell");
  app.option_defaults()->group("Options");
}

CLI::Validator model_name_or_file() {
  const auto check = [](std::string& text) {
    if (lowered(text).ends_with(".onnx") || one_of(model_names)(text).empty()) return std::string{};
    return fmt::format("'{}' is not {}, or a file that ends in .onnx", text,
                       fmt::join(model_names, ", "));
  };
  return {check, ""};
}

// Decimal only, as `whole_number` is.
CLI::Validator integer() {
  const auto check = [](std::string& text) {
    const std::optional<Index> value = parse_integer(text);
    if (!value) return fmt::format("'{}' is not an integer", text);
    text = std::to_string(*value);
    return std::string{};
  };
  return {check, ""};
}

}  // namespace

void add_train_flags(CLI::App& app, Train& flags) {
  constexpr std::uint64_t most = 1'000'000'000;
  const CLI::Validator count = whole_number(1, most);
  FitOptions& fit = flags.fit;
  DataOptions& reading = flags.reading;
  app.add_option(
      "--data", flags.data,
      "A CSV, TSV, npy or npz file; a folder of images or IDX files; fashion-mnist; spirals");
  app.add_option("--label", reading.label, "The column to predict");
  app.add_option("--model", flags.model, "The network: cnn, mlp, or FILE.onnx")
      ->transform(model_name_or_file());
  app.add_option("--norm", flags.norm, "Its normalization; on a table, none")
      ->transform(one_of(norm_names))
      ->capture_default_str();
  app.add_option("--width", flags.width, "Units in each hidden layer of the mlp")
      ->transform(whole_number(1, most_hidden_units))
      ->capture_default_str();
  app.add_option("--depth", flags.depth, "Hidden layers of the mlp; 0 makes it linear")
      ->transform(whole_number(0, most_hidden_layers))
      ->capture_default_str();
  app.add_flag("--train-as-stored", flags.train_as_stored,
               "Train an ONNX file although its export lost, merged or untied parameters");
  app.add_option("--epochs", flags.epochs,
                 "Passes over the data; by default 3, or more of a small data set")
      ->transform(count);
  app.add_option("--steps", fit.steps, "Stop early, at this step of the schedule")
      ->transform(count);
  app.add_option("--batch-size", fit.batch_size,
                 "Examples in a step, on all ranks together; on a small table, 32")
      ->transform(count)
      ->capture_default_str();
  app.add_option("--lr", fit.learning_rate,
                 "The peak of the one-cycle learning rate; on a table, 0.01")
      ->capture_default_str();
  app.add_option("--weight-decay", fit.weight_decay, "Of AdamW; on a small table, more")
      ->capture_default_str();
  add_list(app, "--class-weight,--class-weights", flags.class_weights,
           "In the loss: balanced, or LABEL=WEIGHT for each class that is not to weigh 1");
  app.add_option("--patience", fit.patience,
                 "Stop after so many epochs without a lower validation loss")
      ->transform(count);
  app.add_option("--validation-share", fit.validation_share,
                 "Of the training examples; 0.1 with --patience")
      ->capture_default_str();
  app.add_flag("--flip", fit.flip, "Mirror training images at random");
  app.add_option("--crop", fit.crop, "Shift training images at random, by up to so many pixels")
      ->transform(whole_number(0, most))
      ->capture_default_str();
  add_choice(app, "--layout", fit.layout, {Layout::nchw, Layout::nhwc}, "Channels second, or last");
  add_choice(app, "--dtype", fit.dtype, {DType::f32, DType::bf16, DType::f64},
             "Of the activations; with bf16 the weights stay f32");
  add_threads(app);
  app.add_flag("--local-batch-norm", flags.local_batch_norm,
               "Under mpirun, normalize each rank's share of a batch by its own statistics");
  app.add_flag("--profile", flags.profile, "At the end, print the time of a step by op");
  app.add_option("--seed", flags.seed,
                 "For the test split, the first weights and the order of examples")
      ->transform(whole_number(0))
      ->capture_default_str();
  app.add_option_function<std::string>(
      "--out,-o,--output",
      [&fit](const std::string& path) {
        if (path.empty()) fail("--out: the folder's name is empty");
        fit.out = path;
      },
      "A folder for the model, a checkpoint, the metrics and a report");
  CLI::Option* const overwrite =
      app.add_flag("--overwrite", fit.overwrite, "Replace a run that is already there");
  app.add_flag("--resume", fit.resume,
               "Go on with the run in --out, under the flags that it began with")
      ->excludes(overwrite)
      ->needs("--out");
  app.add_option("--checkpoint-every", fit.checkpoint_steps,
                 "In steps; by default, each minute and each epoch")
      ->transform(count)
      ->needs("--out");

  app.option_defaults()->group("What is made of the data");
  add_named<Task>(
      app, "--task", reading.task,
      {{"auto", Task::automatic}, {"classify", Task::classify}, {"regress", Task::regress}},
      "What the label is");
  app.add_option("--test-share", reading.test_share,
                 "Held out, unless the data have a test split; 0 trains on all")
      ->capture_default_str();
  app.add_option("--ignore-index", reading.ignore_index,
                 "In label maps, the value of positions that count for nothing, such as 255")
      ->transform(integer());
  add_list(app, "--ignore", reading.ignore, "A column to leave out");
  add_list(app, "--keep", reading.keep,
           "A column to keep although it counts the rows, or is constant");
  add_list(app, "--text", reading.text, "A column to take as text, in which NA is a value");
  app.add_option_function<std::string>(
      "--image-size",
      [&reading](const std::string& text) {
        const Shape size = parse_shape("--image-size", text);
        if (size.rank() < 1 || size.rank() > 2)
          fail("--image-size: '{}' is not such as 32 or 48x64", text);
        reading.image_size = {size[0], size[-1]};
      },
      "Such as 32, or height x width");
  add_reading_flags(app, reading.read);
}

void add_predict_flags(CLI::App& app, Predict& flags) {
  app.add_option("DIR", flags.folder, "The --out folder of a run")->required();
  app.add_option(
         "--data", flags.data,
         "A table, arrays, an image or a folder of them, an IDX file, or a source's test split")
      ->required();
  app.add_flag("--probabilities", flags.probabilities,
               "Print each class's probability after the answer, as --json always does");
  app.add_option("--out,-o,--output", flags.output,
                 "For a segmenter, the npy file of label maps to write");
  add_threads(app);
  add_reading_flags(app, flags.read);
}

}  // namespace tare::command
