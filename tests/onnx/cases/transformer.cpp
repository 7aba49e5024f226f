#include "../export_cases.hpp"

void add_transformer_cases(Cases& cases) {
  cases.op("rotary halves", [](X x) { return rotary_embedding(x, {.offset = 1000000}); });
  cases.op("rotary neighbours in part", [](X x) {
    return rotary_embedding(x, {.base = 100, .interleaved = true, .width = 6, .axis = 1});
  });
  cases.add("rotary at given positions", ReLU{}, {randn({5, 2, 3, 4}), randint(0, 9999, {5, 3})},
            [](const Layer&, const Tensors& x) {
              return Tensors{rotary_embedding(x[0], {.positions = x[1]})};
            });

  const TransformerEncoderLayer rotary{
      8, 2, {.dim_feedforward = 12, .norm_first = true, .causal = true, .rotary = RotaryOptions{}}};
  cases.add("rotary encoder", TransformerEncoder{rotary, 2, {LayerNorm{8}}}, {5, 6, 8});
  cases.add("decoder layer", TransformerDecoderLayer{8, 2, {.dim_feedforward = 12}},
            {randn({5, 6, 8}), randn({5, 4, 8}), arange(4) >= tensor({4, 1, 3, 2, 4}, {5, 1})},
            [](const TransformerDecoderLayer& layer, const Tensors& x) {
              return Tensors{layer(x[0], x[1], {.causal = true}, {.key_padding_mask = x[2]})};
            });
  cases.add("a step with a cache", rotary,
            {randn({5, 2, 8}), randn({5, 2, 3, 4}), randn({5, 2, 3, 4})},
            [](const TransformerEncoderLayer& layer, const Tensors& x) {
              KeyValueCache cache{x[1], x[2]};
              const Tensor y = layer(x[0], {.cache = &cache});
              return Tensors{y, cache.keys(), cache.values()};
            });

  cases.add("LoRA and a lambda",
            Sequential{LoRA{Linear{8, 3}, {.rank = 2}}, [](X x) { return x * x; }});
  cases.op("soft labels", [](X x) {
    return cross_entropy(x, softmax(sin(x), 1),
                         {.label_smoothing = 0.1, .reduction = Reduction::none});
  });
}
