// A decoder-only transformer, with its norm before each part. Norm is LayerNorm or RMSNorm.
#pragma once

#include <string>
#include <tare/tare.hpp>
#include <vector>

template <class Norm>
struct Transformer : tare::Layer {
  struct Block {
    Norm norm1;
    tare::MultiheadAttention attention;
    Norm norm2;
    tare::Linear up;
    tare::Linear down;
  };

  tare::Embedding tokens;
  tare::Embedding positions;
  std::vector<Block> blocks;
  Norm norm;
  tare::Linear head;

  Transformer(tare::Index symbols, tare::Index context, tare::Index width, tare::Index heads,
              int depth)
      : tokens{symbols, width}, positions{context, width}, norm{width}, head{width, symbols} {
    using namespace tare;
    for (int i = 0; i < depth; ++i) {
      blocks.push_back({Norm{width}, MultiheadAttention{width, heads, {.causal = true}},
                        Norm{width}, Linear{width, 4 * width}, Linear{4 * width, width}});
    }
  }

  // Symbols [N, length] to the logits of each one's successor, [N, length, symbols].
  // Each norm adds the branch before it to the residual stream, in the same pass.
  tare::Tensor forward(const tare::Tensor& x) const override {
    tare::Tensor stream = tokens(x);
    tare::Tensor branch = broadcast_to(positions(tare::arange(x.shape()[1])), stream.shape());
    for (const Block& block : blocks) {
      const auto [y1, sum1] = block.norm1(branch, stream);
      const auto [y2, sum2] = block.norm2(block.attention(y1), sum1);
      branch = block.down(gelu(block.up(y2)));
      stream = sum2;
    }
    return head(norm(branch, stream).y);
  }

  // A block is named as two Residuals in a Sequential, so weights fit either way of writing it.
  void visit(tare::Visitor& v) override {
    v("tokens", tokens);
    v("positions", positions);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      const std::string first = "blocks." + std::to_string(2 * i) + ".body.";
      const std::string second = "blocks." + std::to_string(2 * i + 1) + ".body.";
      v(first + "0", blocks[i].norm1);
      v(first + "1", blocks[i].attention);
      v(second + "0", blocks[i].norm2);
      v(second + "1", blocks[i].up);
      v(second + "3", blocks[i].down);
    }
    v("norm", norm);
    v("head", head);
  }
};
