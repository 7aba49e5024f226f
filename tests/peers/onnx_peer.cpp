// tare's side of onnx_peers.py.
// Usage: peer_onnx export FOLDER RESNET_WEIGHTS    NAME.onnx, and NAME.npz with inputs and outputs
//        peer_onnx gradients MODEL.onnx IN.npz OUT.npz train|eval    of sum(model(x) * dy)
//        peer_onnx train MODEL.onnx IN.npz OUT.npz    five steps of SGD; prints a refusal
//        peer_onnx logits RUN IN.npy OUT.npy
#include <iostream>
#include <tare/onnx.hpp>

#include "examples/resnet18.hpp"
#include "examples/transformer.hpp"
#include "tests/onnx/export_cases.hpp"
#include "tools/model_file.hpp"

namespace {

// The file is traced from the first examples, and is to be run on all of them.
void write_case(const std::filesystem::path& folder, const ExportCase& each) {
  each.save(folder / (each.name + ".onnx"));
  std::map<std::string, Array> arrays;
  for (const auto& [name, x] : numbered('x', each.inputs)) arrays[name] = x.value();
  for (const auto& [name, y] : numbered('y', each.function(each.inputs))) arrays[name] = y.value();
  write_npz(arrays, folder / (each.name + ".npz"));
}

// A few steps, so that no weight is as it began.
template <class Norm>
ExportCase trained_transformer(const std::string& name) {
  Transformer<Norm> model{40, 32, 64, 4, 2};
  const Tensor symbols = randint(0, 40, {5, 32});
  AdamW optimizer{model.parameters(), {.learning_rate = 3e-3}};
  for (int step = 0; step < 10; ++step) {
    Tape tape;
    const Tensor loss = cross_entropy(model(symbols), symbols, {.layout = Layout::nhwc});
    optimizer.step(tape.gradient(loss, model.parameters()));
  }
  return case_of(name, std::make_shared<Transformer<Norm>>(model), symbols);
}

void write_cases(const std::filesystem::path& folder, const std::string& weights) {
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    const auto model = std::make_shared<resnet::ResNet18>(1000, layout);
    load(*model, weights);
    write_case(folder, case_of("resnet18, " + std::string{name_of(layout)}, model,
                               change_layout(rand({3, 3, 224, 224}), Layout::nchw, layout)));
  }
  write_case(folder, trained_transformer<LayerNorm>("transformer, layer norm"));
  write_case(folder, trained_transformer<RMSNorm>("transformer, rms norm"));
  for (const ExportCase& each : export_cases()) write_case(folder, each);
}

void write_gradients(const std::vector<std::string>& words) {
  onnx::Model model = onnx::load(words[1]);
  model.train(words[4] == "train");
  const std::map<std::string, Array> given = read_npz(words[2]);
  Tape tape;
  const Tensor y = model(given.at("x"));
  const Gradients gradients = tape.gradient(y, model.parameters(), given.at("dy"));
  std::map<std::string, Array> results{{"y", y.value()}};
  for (const auto& [name, weight] : model.parameters())
    results["d " + name] = gradients[weight].value();
  for (const auto& [name, buffer] : model.buffers()) results["buffer " + name] = buffer.value();
  write_npz(results, words[3]);
}

void write_trained(const std::vector<std::string>& words) {
  onnx::Model model = onnx::load(words[1]);
  const std::map<std::string, Array> given = read_npz(words[2]);
  const Tensor x = given.at("x");
  model.eval();
  std::map<std::string, Array> results{{"before", model(x).value()}};
  SGD optimizer{model.parameters(), {.learning_rate = 0.1}};
  model.train();
  try {
    for (int step = 0; step < 5; ++step) {
      Tape tape;
      optimizer.step(tape.gradient(mse_loss(model(x), given.at("target")), model.parameters()));
    }
    model.eval();
    results["after"] = model(x).value();
  } catch (const Error& error) {
    if (error.what() != model.training_refusal()) throw;
    std::cout << error.what() << '\n';
  }
  write_npz(results, words[3]);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "export") {
    write_cases(words[1], words[2]);
  } else if (words.size() == 5 && words[0] == "gradients") {
    write_gradients(words);
  } else if (words.size() == 4 && words[0] == "train") {
    write_trained(words);
  } else if (words.size() == 4 && words[0] == "logits") {
    const Tensor x = change_layout(read_npy(words[2]), Layout::nchw, default_layout);
    write_npy(load_model(words[1] + "/model.safetensors").model(x).value(), words[3]);
  } else {
    throw Error{"the top of tests/peers/onnx_peer.cpp gives its usage"};
  }
} catch (const Error& error) {
  std::cerr << "peer_onnx: " << error.what() << '\n';
  return 2;
}
