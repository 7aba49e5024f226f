// libFuzzer targets for the readers, chosen by TARE_FUZZ_TARGET; run.sh drives them. Each follows
// its input as far as the command would. Only a tare::Error may end that early.
#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <tare/onnx.hpp>
#include "fuzz.hpp"
#include "lib/file.hpp"
#include "lib/pool.hpp"
#include "tools/expression.hpp"
#include "tools/onnx_models.hpp"

namespace fs = std::filesystem;

namespace tare {
namespace {

constexpr std::size_t budget_bytes = 1 << 20;
std::optional<std::size_t> bytes_left;

struct OverBudget : std::bad_alloc {};

// A model may rightly ask for gigabytes and minutes. While this lives, memory runs out early.
struct Budget {
  Budget() { bytes_left = budget_bytes; }
  Budget(const Budget&) = delete;
  ~Budget() { bytes_left.reset(); }
};

}  // namespace

// These three keep the library's pool out of the program. It rounds sizes up and maps large blocks
// itself, which would hide overruns from the sanitizer and sizes from the fuzzer's limit.
void* take_block(std::size_t bytes) {
  if (bytes_left && bytes > *bytes_left) throw OverBudget{};
  if (bytes_left) *bytes_left -= bytes;
  return operator new (bytes, std::align_val_t{64});
}
void give_back_block(void* block, std::size_t /*bytes*/) noexcept {
  operator delete (block, std::align_val_t{64});
}
PoolUsage pool_usage() { return {}; }

}  // namespace tare

// Operators also keep lists of places, which are as long as an axis of their result.
void* operator new(std::size_t bytes) {
  if (tare::bytes_left && bytes > tare::budget_bytes) throw tare::OverBudget{};
  return std::malloc(bytes);  // under the sanitizer, it never fails
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, std::size_t /*bytes*/) noexcept { std::free(data); }

namespace tare::fuzz {

fs::path scratch(const std::string& name) {
  static const struct Folder {
    Folder() { fs::create_directories(path / "idx"); }
    ~Folder() { fs::remove_all(path); }
    fs::path path = fs::temp_directory_path() / fmt::format("tare-fuzz-{}", getpid());
  } folder;
  return folder.path / name;
}

std::string write(const fs::path& path, std::string_view bytes) {
  if (!(std::ofstream{path, std::ios::binary} << bytes).flush()) std::abort();
  return path.string();
}

std::string gzipped(std::string_view bytes) {
  const fs::path path = scratch("gzipped");
  gzFile file = gzopen(path.c_str(), "wb1");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  gzclose(file);
  return read_file(path);
}

Run::Run() {
  checkpoint.add("model", model).add("adam", adam).add("sgd", sgd).add("average", average);
  checkpoint.add("generator", generator).add("steps", steps).add("loss", loss);
  checkpoint.add("text", text).add("best", best);
}

void Run::step() {
  Tape tape;
  const Gradients gradients =
      tape.gradient(sum(model(Tensor{generator.normal({3, 2}, 0, 1)})), model.parameters());
  adam.step(gradients);
  sgd.step(gradients);
  average.update();
}

namespace {

template <class Body>
void attempt(const Body& body) {
  try {
    body();
  } catch (const Error&) {
    return;
  } catch (const OverBudget&) {
    return;
  }
}

// The first byte chooses among a target's options.
unsigned take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<unsigned char>(input[0]);
  input.remove_prefix(1);
  return byte;
}

std::string_view take_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find(divider));
  input.remove_prefix(std::min(part.size() + divider.size(), input.size()));
  return part;
}

const ReadOptions quiet{.note = [](const std::string&) {}};

void look_at(const TensorDataset& data) {
  if (data.size() == 0) return;
  static_cast<void>(data.batches(4, {.layout = Layout::nhwc})[0]);
  const DataLegend legend = data.legend();
  if (legend.row_name) legend.row_name(data.size() - 1);
  if (legend.row_text) legend.row_text(data.size() - 1);
}

void train_and_predict(const std::string& source, const DataOptions& options,
                       const std::string& later) {
  const PreparedData data = prepare_data(source, options);
  look_at(data.split.train);
  look_at(data.split.test);
  std::optional<Preparation> saved;
  try {
    saved.emplace(data.preparation.to_json());
  } catch (const Error& error) {
    throw std::logic_error{fmt::format("a saved preparation is refused: {}", error.what())};
  }
  saved->answers(ones({1, saved->outputs()}));
  look_at(prepare_data(source, options, *saved).split.train);
  look_at(saved->examples(later, options.read));
}

void predict(const Preparation& preparation, const Layer* model, DType dtype) {
  static const std::vector<std::string> sources = [] {
    write_npy(ones({2, 3}).value(), scratch("rows.npy"));
    write_npy(ones({2, 1, 4, 4}, DType::u8).value(), scratch("pixels.npy"));
    return std::vector<std::string>{write(scratch("rows.csv"), small_table), scratch("rows.npy"),
                                    scratch("pixels.npy")};
  }();
  preparation.answers(ones({1, preparation.outputs()}));
  for (const std::string& source : sources) {
    attempt([&] {
      const TensorDataset examples = preparation.examples(source, quiet);
      const Batch batch = examples.batches(2, {.layout = default_layout, .dtype = dtype})[0];
      if (model != nullptr) preparation.answers((*model)(batch.inputs));
    });
  }
}

// The header, then the data: with its length worked out here, a header can grow and shrink.
void fuzz_safetensors(std::string_view input) {
  const unsigned mode = take_byte(input) % 3;
  if (mode == 2) return predict(Preparation{std::string{input}}, nullptr, DType::f32);
  std::string bytes;
  if (mode == 1) {
    const std::string_view header = take_part(input);
    const std::uint64_t length = header.size();
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(header);
  }
  const std::string path = write(scratch("model.safetensors"), bytes.append(input));
  const Safetensors file = read_safetensors(path);
  decode_safetensors(encode_safetensors(file));
  attempt([&] {
    const LoadedModel loaded = load_model(path);
    predict(loaded.preparation, &loaded.model, loaded.dtype);
  });
  Run run;
  attempt([&] { load(run.model, path); });
  run.checkpoint.load(path, {.only_these = bytes.size() % 2 == 1});
  run.step();
}

// A zip's checksums stop nearly every change, so an npz file is also made from npy files.
void fuzz_npy(std::string_view input) {
  const unsigned byte = take_byte(input);
  DataOptions options{.task = static_cast<Task>(byte / 4 % 3), .read = quiet};
  std::string path = scratch("data.npz");
  if (byte % 4 == 0) {
    write(path, input);
    attempt([&] { read_npz(path); });
  } else if (byte % 4 == 1) {
    std::map<std::string, Array> arrays;
    while (!input.empty()) {
      const std::string name{take_part(input)};
      arrays[name] = read_npy(write(scratch("data.npy"), take_part(input)));
    }
    write_npz(arrays, path);
  } else {
    path = write(scratch("data.npy"), take_part(input));
    options.label = byte % 4 == 2 ? "-1" : write(scratch("labels.npy"), input);
  }
  train_and_predict(path, options, path);
}

void fuzz_idx(std::string_view input) {
  const bool compresses = take_byte(input) % 4 == 1;
  const bool is_folder = input.find(divider) != std::string_view::npos;
  for (const char* name :
       {"train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"}) {
    const std::string_view part = take_part(input);
    const std::string path =
        write(scratch(fmt::format("idx/{}-ubyte", name)), compresses ? gzipped(part) : part);
    if (!is_folder) return look_at(Preparation{{1, 2, 2}, 2}.examples(path));
  }
  train_and_predict(scratch("idx"), {.read = quiet}, scratch("idx"));
}

// A table to train on, and perhaps another to predict.
void fuzz_csv(std::string_view input) {
  const unsigned first = take_byte(input);
  const unsigned second = take_byte(input);
  constexpr const char* encodings[] = {"utf-8", "windows-1252", "utf-16le", "shift_jis"};
  DataOptions options{.task = static_cast<Task>(first % 4 % 3), .read = quiet};
  options.read.header = (first & 4) == 0;
  options.label = options.read.header ? "y" : "2";
  options.read.encoding = encodings[first / 8 % 4];
  options.read.dates = static_cast<DateOrder>(first / 32 % 3);
  options.read.separator = "\0,;\t| \"a"[second % 8];
  options.read.decimal = "\0.,"[second / 8 % 4];
  if ((second & 32) != 0) options.text = {options.label};
  if ((second & 64) != 0) options.ignore = {options.read.header ? "id" : "1"};
  if ((second & 128) != 0) options.read.missing = {"0"};
  const std::string path = write(scratch("train.csv"), take_part(input));
  train_and_predict(path, options, input.empty() ? path : write(scratch("new.csv"), input));
}

Tensor input_for(const onnx::TensorInfo& info) {
  Shape shape = info.shape.value_or(Shape{2, 3});
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] < 0 ? 2 : shape[axis];
  return is_floating(info.dtype) ? Tensor{Generator{1}.normal(shape, 0, 1, info.dtype)}
                                 : ones(shape, info.dtype);
}

void fuzz_onnx(std::string_view input) {
  static const std::string external = write(scratch("data"), std::string(64, '\1'));
  const std::string path = write(scratch("model.onnx"), input);
  onnx::Model model = onnx::load(path);
  if (input.size() % 8 == 0) self_contained_model(path);
  const Budget budget;
  std::map<std::string, Tensor> inputs;
  for (const onnx::TensorInfo& info : model.inputs()) inputs[info.name] = input_for(info);
  model.run(inputs);

  model.train();
  Tape tape;
  Tensors watched;
  for (auto& [name, x] : inputs) {
    if (is_floating(x.dtype())) x = watched.emplace_back(tape.watch(x));
  }
  for (const NamedParameter& weight : model.parameters()) watched.emplace_back(weight.parameter);
  const Tensor y = model.run(inputs).at(model.outputs().at(0).name);
  tape.gradient(y, watched, ones(y.shape(), y.dtype()), {.allow_unused = true});
}

// The expression, and a variable on each further line.
void fuzz_expression(std::string_view input) {
  const auto take_line = [&] {
    const std::string_view line = input.substr(0, input.find('\n'));
    input.remove_prefix(std::min(line.size() + 1, input.size()));
    return line;
  };
  const std::string_view text = take_line();
  Tape tape{{.trace = true}};
  Named variables;
  Tensors watched;
  while (!input.empty()) {
    const auto [name, value] = parse_variable(take_line());
    variables[name] = watched.emplace_back(tape.watch(value, name));
  }
  const Tensor y = evaluate_expression(text, variables);
  tape.gradient(y, watched, ones(y.shape(), y.dtype()), {.allow_unused = true});
  using Draw = std::string (*)(const Tape&);
  constexpr Draw pictures[] = {to_text, to_svg, to_html, to_dot};
  pictures[text.size() % 4](tape);
}

void (*target)(std::string_view) = nullptr;

}  // namespace
}  // namespace tare::fuzz

using namespace tare::fuzz;

// With TARE_FUZZ_SEEDS, it writes the seeds into that folder and ends.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const std::map<std::string, void (*)(std::string_view)> targets{{"safetensors", fuzz_safetensors},
                                                                  {"npy", fuzz_npy},
                                                                  {"idx", fuzz_idx},
                                                                  {"csv", fuzz_csv},
                                                                  {"onnx", fuzz_onnx},
                                                                  {"expression", fuzz_expression}};
  const char* const name = std::getenv("TARE_FUZZ_TARGET");
  if (name == nullptr || !targets.contains(name)) {
    fmt::print(stderr, "TARE_FUZZ_TARGET must be safetensors, npy, idx, csv, onnx or expression\n");
    std::exit(2);
  }
  target = targets.at(name);
  if (const char* const folder = std::getenv("TARE_FUZZ_SEEDS")) {
    write_seeds(name, folder);
    std::exit(0);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  tare::manual_seed(0);
  attempt([&] { target({data, size}); });
  return 0;
}

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  std::string bytes;
  if (target == fuzz_onnx && seed % 4 != 0)
    attempt([&] { bytes = mutated_graph({data, size}, seed); });
  if (bytes.empty() || bytes.size() > most) return LLVMFuzzerMutate(data, size, most);
  return bytes.copy(data, most);
}
