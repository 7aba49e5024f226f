// Trains in f64, and writes the first weights, the batches and the last weights of each case for
// compare.py to repeat in PyTorch.
// Usage: peer_steps FOLDER
#include <memory>

#include "examples/transformer.hpp"
#include "tools/models.hpp"

namespace {

using namespace tare;

constexpr Index steps = 20;

// The same settings stand in compare.py.
std::unique_ptr<Optimizer> make_optimizer(const std::string& name, const Parameters& p) {
  if (name == "sgd")
    return std::make_unique<SGD>(
        p, SGDOptions{.learning_rate = 0.01, .momentum = 0.9, .weight_decay = 0.01});
  if (name == "nesterov")
    return std::make_unique<SGD>(
        p, SGDOptions{.learning_rate = 0.01, .momentum = 0.9, .nesterov = true});
  if (name == "adam") return std::make_unique<Adam>(p, AdamOptions{.weight_decay = 0.01});
  if (name == "adamw") return std::make_unique<AdamW>(p);
  return std::make_unique<RMSprop>(
      p, RMSpropOptions{.learning_rate = 1e-4, .weight_decay = 0.01, .momentum = 0.5});
}

Tensor classification_loss(const Layer& model, const Tensor& x, const Tensor& labels) {
  return cross_entropy(model(x), labels, {.layout = Layout::nhwc});
}

Tensor penalized_loss(const Layer& model, const Tensor& x, const Tensor& labels) {
  Tape inner;
  const Tensor watched = inner.watch(x);
  const Tensor loss = classification_loss(model, watched, labels);
  const Tensor slope = inner.gradient(loss, watched);
  return loss + 10 * mean(square(sqrt(sum(square(slope), {1, 2, 3})) - 1));
}

struct Case {
  std::map<std::string, std::string> notes;
  Tensor inputs;  // the first axis is the step
  Tensor labels;
};

void run(Layer& model, const Case& given, const std::filesystem::path& folder) {
  model.to(DType::f64);
  Safetensors file{{{"inputs", given.inputs.value()}, {"labels", given.labels.value()}},
                   given.notes};
  const auto keep = [&](const std::string& prefix) {
    for (const auto& [name, value] : state_dict(model)) file.arrays[prefix + name] = value;
  };
  keep("first.");
  const auto optimizer = make_optimizer(given.notes.at("optimizer"), model.parameters());
  // An attention key's bias has no gradient but rounding. Decayed through Adam or RMSprop, which
  // divide by eps, that rounding would grow without bound in either library.
  optimizer->set_group(norms_and_biases(model), {.weight_decay = 0});
  const Schedule schedule = one_cycle(optimizer->learning_rate(), steps);
  const auto loss = given.notes.at("loss") == "penalty" ? penalized_loss : classification_loss;
  for (Index step = 0; step < given.inputs.shape()[0]; ++step) {
    if (given.inputs.shape()[0] > 1) optimizer->set_learning_rate(schedule(step));
    const Tensor x = index_select(given.inputs, 0, scalar(step));
    Tape tape;
    const Tensor laid_out =
        given.notes.at("layout") == "nhwc" ? change_layout(x, Layout::nchw, Layout::nhwc) : x;
    optimizer->step(tape.gradient(
        loss(model, laid_out, index_select(given.labels, 0, scalar(step))), model.parameters()));
  }
  keep("last.");
  std::string name;
  for (const auto& [key, value] : given.notes) name += (name.empty() ? "" : "-") + value;
  write_safetensors(file, folder / (name + ".safetensors"));
}

void run_cnn(const std::string& optimizer, const std::string& norm, Layout layout, Index count,
             const std::filesystem::path& folder) {
  Sequential model = build_model({"cnn", norm, {1, 28, 28}, 10}, layout);
  run(model,
      {{{"model", "cnn"},
        {"norm", norm},
        {"optimizer", optimizer},
        {"layout", std::string{name_of(layout)}},
        {"loss", count == 1 ? "penalty" : "plain"}},
       tare::rand({count, 8, 1, 28, 28}, DType::f64),
       randint(0, 10, {count, 8})},
      folder);
}

template <class Norm>
void run_transformer(const std::string& optimizer, const std::string& norm,
                     const std::filesystem::path& folder) {
  Transformer<Norm> model{128, 40, 64, 4, 2};
  run(model,
      {{{"model", "transformer"},
        {"norm", norm},
        {"optimizer", optimizer},
        {"layout", "any"},
        {"loss", "plain"}},
       randint(0, 128, {steps, 4, 40}),
       randint(0, 128, {steps, 4, 40})},
      folder);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  for (const char* optimizer : {"sgd", "nesterov", "adam", "adamw", "rmsprop"}) {
    for (const Layout layout : {Layout::nchw, Layout::nhwc})
      run_cnn(optimizer, "batch", layout, steps, argv[1]);
    run_transformer<LayerNorm>(optimizer, "layer", argv[1]);
    run_transformer<RMSNorm>(optimizer, "rms", argv[1]);
  }
  for (const char* norm : {"batch", "instance", "group", "lrn"})
    run_cnn("sgd", norm, Layout::nhwc, 1, argv[1]);
}
