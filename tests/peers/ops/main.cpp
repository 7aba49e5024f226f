// Runs one case for run.py.
// Usage: peer_ops CASE RESULTS [SECONDS]
//
// CASE holds the inputs x0, x1..., the gradients dy0... that arrive, and a module's state.NAME; its
// metadata are the arguments. RESULTS gets y0..., dx0... and d.NAME. With SECONDS, it then repeats
// the case for so long, and prints the median time.
#include <algorithm>
#include <chrono>
#include <iostream>

#include "subjects.hpp"

namespace {

using Arrays = std::map<std::string, Array>;

Subject subject_for(const Safetensors& file) {
  Subjects all;
  for (const auto family : {elementwise_subjects, indexing_subjects, recurrent_subjects,
                            science_subjects, transformer_subjects, volume_subjects})
    all.merge(family());
  Subject subject = all.at(file.metadata.at("subject"))({file.metadata});
  if (!subject.module) return subject;
  StateDict state;
  for (const auto& [name, value] : file.arrays) {
    if (name.starts_with("state.")) state[name.substr(6)] = value;
  }
  subject.module->to(file.metadata.at("dtype") == "f64" ? DType::f64 : DType::f32);
  load_state_dict(*subject.module, state);
  subject.module->train(file.metadata.at("training") == "1");
  return subject;
}

// An input is differentiated if the file lists it as wanted, and an output if it has a gradient.
Arrays run_once(const Subject& subject, const Safetensors& file) {
  std::optional<Tape> tape;
  if (!file.metadata.at("wanted").empty()) tape.emplace();
  const auto is_wanted = [&](const std::string& name) {
    return file.metadata.at("wanted").find(' ' + name + ' ') != std::string::npos;
  };
  std::vector<std::string> names;
  Tensors sources;
  Tensors inputs;
  while (file.arrays.contains("x" + std::to_string(inputs.size()))) {
    const std::string name = "x" + std::to_string(inputs.size());
    Tensor& x = inputs.emplace_back(file.arrays.at(name));
    if (!is_wanted("d" + name)) continue;
    x = sources.emplace_back(tape->watch(x));
    names.push_back("d" + name);
  }
  for (const auto& [path, weight] : subject.module ? subject.module->parameters() : Parameters{}) {
    if (!is_wanted("d." + path)) continue;
    sources.push_back(weight);
    names.push_back("d." + path);
  }

  Arrays results;
  Tensors outputs;
  Tensors upstream;
  for (const Tensor& y : subject.call(inputs)) {
    const std::string name = "y" + std::to_string(results.size());
    results[name] = y.value();
    if (!file.arrays.contains("d" + name)) continue;
    outputs.push_back(y);
    upstream.emplace_back(file.arrays.at("d" + name));
  }
  if (!tape) return results;
  Tensor total = outputs.at(0);
  Tensor seed = upstream.at(0);
  if (outputs.size() > 1) {
    // One number whose gradients are the upstream ones, at no cost.
    const auto rule = [&](const Backward&) { return upstream; };
    seed = scalar(1.F);
    total = record("outputs", seed.value(), outputs, rule, {.saves = Saves::nothing});
  }
  const Tensors gradients = tape->gradient(total, sources, seed);
  for (std::size_t i = 0; i < names.size(); ++i) results[names[i]] = gradients[i].value();
  return results;
}

double median_seconds(const std::function<void()>& action, double budget) {
  std::vector<double> taken;
  for (double total = 0; total < budget || taken.size() < 3; total += taken.back()) {
    const auto start = std::chrono::steady_clock::now();
    action();
    taken.push_back(
        std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count());
  }
  std::sort(taken.begin(), taken.end());
  return taken[taken.size() / 2];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  const Safetensors file = read_safetensors(argv[1]);
  const Subject subject = subject_for(file);
  write_safetensors({run_once(subject, file)}, argv[2]);
  if (argc > 3) std::cout << median_seconds([&] { run_once(subject, file); }, std::stod(argv[3]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
