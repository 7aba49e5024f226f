// GPT-2 under Hugging Face's names, for its checkpoints: distilbert/distilgpt2 and the larger ones.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <tare/tare.hpp>
#include <vector>

namespace gpt2 {

using namespace tare;

constexpr Index head_width = 64;  // in every published size

struct Block : Module {
  LayerNorm ln_1;
  Linear qkv;
  std::optional<LoRA> adapted_qkv;
  Linear out;
  LayerNorm ln_2;
  Linear up;
  Linear down;

  explicit Block(Index width)
      : ln_1{width},
        qkv{width, 3 * width},
        out{width, width},
        ln_2{width},
        up{width, 4 * width},
        down{4 * width, width} {}

  // x is [N, length, width].
  Tensor operator()(const Tensor& x, KeyValueCache& cache) const {
    const Tensor y = ln_1(x);
    const Tensor joined = adapted_qkv ? (*adapted_qkv)(y) : qkv(y);
    const Shape& shape = x.shape();
    const Index heads = shape[2] / head_width;
    const Tensors parts = split(
        transpose(joined.reshape({shape[0], shape[1], 3 * heads, head_width}), 1, 2), heads, 1);
    const Tensor attended = cache.attend(parts[0], parts[1], parts[2], {.causal = true});
    const auto [normalized, stream] = ln_2(out(transpose(attended, 1, 2).reshape(shape)), x);
    return stream + down(gelu_tanh(up(normalized)));
  }

  void visit(Visitor& v) override {
    v("ln_1", ln_1);
    adapted_qkv ? v("attn.c_attn", *adapted_qkv) : v("attn.c_attn", qkv);
    v("attn.c_proj", out);
    v("ln_2", ln_2);
    v("mlp.c_fc", up);
    v("mlp.c_proj", down);
  }
};

struct Model : Layer {
  Embedding tokens;
  Embedding positions;
  std::vector<Block> blocks;
  LayerNorm norm;

  Model(Index vocabulary, Index context, Index width, Index depth)
      : tokens{vocabulary, width}, positions{context, width}, norm{width} {
    for (Index i = 0; i < depth; ++i) blocks.emplace_back(width);
  }

  // Of ids [N, length] that follow those in the caches, of which each block has one.
  Tensor features(const Tensor& ids, std::span<KeyValueCache> caches) const {
    Tensor x = tokens(ids) + positions(arange(ids.shape()[1]) + scalar(caches[0].length()));
    for (std::size_t i = 0; i < blocks.size(); ++i) x = blocks[i](x, caches[i]);
    return x;
  }

  // The output layer is tied to the embedding.
  Tensor logits(const Tensor& features) const { return linear(norm(features), tokens.weight); }

  // To the logits of each token's successor, [N, length, vocabulary].
  Tensor forward(const Tensor& ids) const override {
    std::vector<KeyValueCache> caches(blocks.size());
    return logits(features(ids, caches));
  }

  void add_adapters(Index rank) {
    set_trainable(false);
    for (Block& block : blocks)
      block.adapted_qkv.emplace(block.qkv,
                                LoRAOptions{.rank = rank, .alpha = 2. * static_cast<double>(rank)});
  }

  void merge_adapters() {
    for (Block& block : blocks) {
      if (block.adapted_qkv) block.qkv = block.adapted_qkv->merged();
      block.adapted_qkv.reset();
    }
  }

  void visit(Visitor& v) override {
    v("wte", tokens);
    v("wpe", positions);
    for (std::size_t i = 0; i < blocks.size(); ++i) v("h." + std::to_string(i), blocks[i]);
    v("ln_f", norm);
  }
};

// Hugging Face's Conv1D stores its weight as [in, out], and a Linear as [out, in].
inline void transpose_projections(StateDict& state) {
  for (auto& [name, value] : state) {
    if (name.find(".c_") != std::string::npos && value.rank() == 2)
      value = transpose(value).value();
  }
}

// The sizes are those of the file's tensors.
inline Model load_model(const std::filesystem::path& path) {
  StateDict state = read_safetensors(path).arrays;
  const std::string prefix = state.contains("wte.weight") ? "" : "transformer.";
  const Shape tokens = state[prefix + "wte.weight"].shape();
  const Shape positions = state[prefix + "wpe.weight"].shape();
  Index depth = 0;
  while (state.contains(prefix + "h." + std::to_string(depth) + ".ln_1.weight")) ++depth;
  if (tokens.rank() != 2 || positions.rank() != 2 || tokens[1] % head_width != 0 || depth == 0)
    throw Error{path.string() + ": not a GPT-2 checkpoint, with wte, wpe and heads of width 64"};

  Model model{tokens[0], positions[0], tokens[1], depth};
  transpose_projections(state);
  LoadStateOptions options{.rename = {{prefix, ""}}};
  if (state.contains(prefix + "h.0.attn.bias")) options.skip = {"h.*.attn.bias"};  // causal masks
  load_state_dict(model, state, options);
  return model;
}

}  // namespace gpt2
