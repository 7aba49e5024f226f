// A decoder-only transformer, with its norm before each part. Norm is LayerNorm or RMSNorm.
#pragma once

#include <tare/tare.hpp>

template <class Norm>
struct Transformer : tare::Layer {
  tare::Embedding tokens;
  tare::Embedding positions;
  tare::Sequential blocks;
  Norm norm;
  tare::Linear head;

  Transformer(tare::Index symbols, tare::Index context, tare::Index width, tare::Index heads,
              int depth)
      : tokens{symbols, width}, positions{context, width}, norm{width}, head{width, symbols} {
    using namespace tare;
    for (int i = 0; i < depth; ++i) {
      blocks.add(Residual{{Norm{width}, MultiheadAttention{width, heads, {.causal = true}}}});
      blocks.add(
          Residual{{Norm{width}, Linear{width, 4 * width}, GELU{}, Linear{4 * width, width}}});
    }
  }

  // Symbols [N, length] to the logits of each one's successor, [N, length, symbols].
  tare::Tensor forward(const tare::Tensor& x) const override {
    return head(norm(blocks(tokens(x) + positions(tare::arange(x.shape()[1])))));
  }

  void visit(tare::Visitor& v) override {
    v("tokens", tokens);
    v("positions", positions);
    v("blocks", blocks);
    v("norm", norm);
    v("head", head);
  }
};
