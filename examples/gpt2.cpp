// Generates text with GPT-2 and a key-value cache, and fine-tunes it with LoRA.
// Usage: gpt2 generate WEIGHTS TOKENS [COUNT] [ADAPTERS]
//        gpt2 tune WEIGHTS TOKENS ADAPTERS [STEPS]
// WEIGHTS is a model.safetensors such as distilbert/distilgpt2's. TOKENS is token ids, such as
// 464,3290, or a file of them.
#include "gpt2.hpp"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>

#include "arguments.hpp"

namespace {

using namespace gpt2;

constexpr Index adapter_rank = 8;

// Spaces separate them, as does the punctuation of a CSV file or a Python list.
Tensor read_tokens(const std::string& source) {
  std::string text = source;
  std::ifstream file{source};
  if (file) text.assign(std::istreambuf_iterator<char>{file}, {});
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::ranges::replace_if(
      text, [](char c) { return std::string_view{",;\"[]"}.find(c) != std::string_view::npos; },
      ' ');
  const std::string name =
      source + (file ? ": a token id in UTF-8" : " is no file, and a token id");
  std::istringstream words{text};
  std::vector<Index> ids;
  for (std::string word; words >> word;) ids.push_back(whole_number(name, word, 0));
  if (ids.empty()) throw Error{source + ": there are no token ids"};
  return tensor(ids);
}

// Greedily. The prompt fills the caches, and each later step computes one position.
int generate(Model& model, const Tensor& prompt, Index count, const std::string& adapters) {
  if (const Index room = model.positions.weight.shape()[0] - prompt.size();
      count < 1 || count > room)
    throw Error{"there is room for " + std::to_string(room) + " new tokens, not " +
                std::to_string(count)};
  if (!adapters.empty()) {
    model.add_adapters(adapter_rank);
    LoRAAdapters own{model};
    load(own, adapters);
    model.merge_adapters();
  }

  const auto start = std::chrono::steady_clock::now();
  std::vector<KeyValueCache> caches(model.blocks.size());
  Tensor ids = unsqueeze(prompt, 0);
  for (Index i = 0; i < count; ++i) {
    const Tensor last = slice(model.features(ids, caches), 1, -1, ids.size());
    ids = argmax(model.logits(last), -1);
    std::cout << ids.to_vector<Index>()[0] << (i + 1 < count ? ' ' : '\n');
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::cout << static_cast<double>(count) / taken.count() << " tokens a second\n";
  return 0;
}

// Learns to predict each token of the text from those before it.
int tune(Model& model, const Tensor& text, const std::string& out, Index steps) {
  if (text.size() < 2) throw Error{"tuning takes two tokens or more"};
  const Index length = std::min({Index{32}, text.size() - 1, model.positions.weight.shape()[0]});
  const auto draw_windows = [&] {
    return index_select(text, 0, randint(0, text.size() - length, {4, 1}) + arange(length + 1));
  };
  const auto loss_of = [&](const Tensor& windows) {
    return cross_entropy(model(slice(windows, 1, 0, length)), slice(windows, 1, 1, length + 1),
                         {.layout = Layout::nhwc});
  };

  manual_seed(1);
  model.add_adapters(adapter_rank);
  const LoRAAdapters adapters{model};
  const Tensor sample = draw_windows();
  const double before = loss_of(sample).item();
  if (!std::ofstream{out, std::ios::app}) throw Error{out + ": cannot be written"};
  AdamW optimizer{adapters.parameters(), {.learning_rate = 3e-3}};
  for (Index step = 0; step < steps; ++step) {
    Tape tape;
    const Tensor loss = loss_of(draw_windows());
    Gradients gradients = tape.gradient(loss, adapters.parameters());
    clip_grad_norm(gradients, 1);
    optimizer.step(gradients);
    if (step % 20 == 0) std::cout << "step " << step << ": loss " << loss << std::endl;
  }
  save(adapters, out);
  const double after = loss_of(sample).item();
  std::cout << "the loss went from " << before << " to " << after << "; the adapters are in " << out
            << '\n';
  return after < 0.9 * before ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string command = argc > 1 ? argv[1] : "";
  if (argc > 6 || !((command == "generate" && argc >= 4) || (command == "tune" && argc >= 5))) {
    std::cerr << "usage: gpt2 generate WEIGHTS TOKENS [COUNT] [ADAPTERS]\n"
                 "       gpt2 tune WEIGHTS TOKENS ADAPTERS [STEPS]\n";
    return 2;
  }
  const Tensor ids = read_tokens(argv[3]);
  const Index steps = command == "tune" && argc > 5 ? whole_number("STEPS", argv[5]) : 100;
  const Index count = command != "tune" && argc > 4 ? whole_number("COUNT", argv[4]) : 20;
  Model model = load_model(argv[2]);
  if (command == "tune") return tune(model, ids, argv[4], steps);
  return generate(model, ids, count, argc > 5 ? argv[5] : "");
} catch (const std::exception& error) {
  std::cerr << "gpt2: " << error.what() << '\n';
  return 1;
}
