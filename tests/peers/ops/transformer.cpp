#include "subjects.hpp"

namespace {

TransformerLayerOptions former_options(Given given) {
  return {.dim_feedforward = given.integer("hidden"),
          .dropout = given.number("dropout"),
          .activation = given.flag("gelu") ? gelu : relu,
          .layer_norm_eps = given.number("eps", 1e-5),
          .norm_first = given.flag("norm_first"),
          .bias = !given.flag("no_bias"),
          .causal = given.flag("causal")};
}

template <class L>
L former_layer(Given given) {
  return {given.integer("width"), given.integer("heads"), former_options(given)};
}

template <class Stack, class L>
Stack former_stack(Given given) {
  return {former_layer<L>(given), given.integer("layers"), {LayerNorm{given.integer("width")}}};
}

Tensor input_if_any(In x, std::size_t i) { return i < x.size() ? x[i] : Tensor{}; }

// The first `prefill` positions at once, and then `step` at a time.
template <class Call>
Tensor in_cached_steps(const Tensor& x, Given given, const Call& call) {
  Tensors parts{call(slice(x, 1, 0, given.integer("prefill")))};
  for (Index at = given.integer("prefill"); at < x.shape()[1]; at += given.integer("step"))
    parts.push_back(call(slice(x, 1, at, at + given.integer("step"))));
  return concat(parts, 1);
}

Subject cached_decoder_subject(Given given) {
  const auto decoder = std::make_shared<TransformerDecoder>(
      former_stack<TransformerDecoder, TransformerDecoderLayer>(given));
  const auto call = [=](In x) {
    std::vector<KeyValueCache> own(decoder->layers.size());
    std::vector<KeyValueCache> of_memory(own.size());
    return Tensors{in_cached_steps(x[0], given, [&](const Tensor& part) {
      return (*decoder)(part, x[1], {.causal = true, .caches = own}, {.caches = of_memory});
    })};
  };
  return {call, decoder};
}

Subject rotary_attention_subject(Given given) {
  const auto layer = std::make_shared<MultiheadAttention>(
      given.integer("width"), given.integer("heads"),
      MultiheadAttentionOptions{.causal = true, .rotary = RotaryOptions{}});
  const auto call = [=](In x) {
    if (!given.has("prefill")) return Tensors{(*layer)(x[0])};
    KeyValueCache cache;
    return Tensors{in_cached_steps(
        x[0], given, [&](const Tensor& part) { return (*layer)(part, {.cache = &cache}); })};
  };
  return {call, layer};
}

}  // namespace

Subjects transformer_subjects() {
  const auto encode = [](const auto& encoder, In x) {
    return encoder(x[0], {.mask = input_if_any(x, 1), .key_padding_mask = input_if_any(x, 2)});
  };
  const auto decode = [](const auto& decoder, In x) {
    return decoder(x[0], x[1], {.key_padding_mask = input_if_any(x, 2)},
                   {.mask = input_if_any(x, 3), .key_padding_mask = input_if_any(x, 4)});
  };
  return {
      {"TransformerEncoderLayer", of_module(former_layer<TransformerEncoderLayer>, encode)},
      {"TransformerDecoderLayer", of_module(former_layer<TransformerDecoderLayer>, decode)},
      {"TransformerEncoder",
       of_module(former_stack<TransformerEncoder, TransformerEncoderLayer>, encode)},
      {"TransformerDecoder",
       of_module(former_stack<TransformerDecoder, TransformerDecoderLayer>, decode)},
      {"cached decoder", cached_decoder_subject},
      {"rotary attention", rotary_attention_subject},
      {"rotary_embedding", of_op([](In x, Given given) {
         return rotary_embedding(x[0], {.base = given.number("base", 10000),
                                        .interleaved = given.flag("interleaved"),
                                        .width = given.integer("width", x[0].shape()[-1]),
                                        .offset = given.integer("offset"),
                                        .positions = input_if_any(x, 1)});
       })},
      {"soft cross_entropy", of_op([](In x, Given given) {
         const std::string& reduction = given.text("reduction");
         return cross_entropy(x[0], x[1],
                              {.layout = given.flag("nhwc") ? Layout::nhwc : Layout::nchw,
                               .weight = input_if_any(x, 2),
                               .label_smoothing = given.number("label_smoothing"),
                               .reduction = reduction == "mean"  ? Reduction::mean
                                            : reduction == "sum" ? Reduction::sum
                                                                 : Reduction::none});
       })},
      {"LoRA", of_layer([](Given given) {
         return LoRA{Linear{given.integer("inputs"), given.integer("outputs")},
                     {.rank = given.integer("rank"), .alpha = given.number("alpha")}};
       })},
  };
}
