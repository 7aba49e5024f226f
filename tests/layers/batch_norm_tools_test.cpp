#include "support/testing.hpp"

namespace {

// Gives every weight and statistic a value of its own.
void scramble(Module& model) {
  for (auto [name, parameter] : model.parameters()) parameter.assign(randn(parameter.shape()));
  for (auto [name, buffer] : model.buffers()) buffer.assign(tare::rand(buffer.shape()) + 0.5);
}

}  // namespace

TEST_CASE("folding merges batch norms into the layers before them, and changes no result") {
  manual_seed(1);
  const Layout layout = GENERATE(Layout::nchw, Layout::nhwc);
  Sequential model{Sequential{Conv2d{4, 4, 3, {.layout = layout, .groups = 2, .bias = false}},
                              BatchNorm{4, {.layout = layout, .activation = Activation::relu6()}}},
                   BatchNorm{4, {.layout = layout}}, Flatten{{.layout = layout}}, Linear{16, 3},
                   BatchNorm{3, {.affine = false}}};
  scramble(model);
  CHECK(fold_batch_norm(model) == 0);
  model.eval();
  const Sequential copy = model;
  const Tensor x = randn({5, 4, 4, 4});
  const Tensor before = model(x);

  CHECK(fold_batch_norm(model) == 2);
  CHECK(relative_distance(model(x), before) < 1e-5);
  CHECK(model.buffers().size() == 3);
  CHECK(distance(copy(x), before) == 0);
  CHECK(fold_batch_norm(model) == 0);
}

TEST_CASE("a pair that cannot be folded is refused") {
  Conv2d conv{2, 2, 1};
  BatchNorm other_layout{2, {.layout = Layout::nhwc}};
  CHECK_REFUSED(fold_batch_norm(conv, other_layout), "eval()");
  other_layout.eval();
  CHECK_REFUSED(fold_batch_norm(conv, other_layout), "layouts");

  Sequential model{Linear{2, 2}, BatchNorm{2}};
  model.eval();
  CHECK(fold_batch_norm(model) == 1);
  CHECK_REFUSED(model(zeros({1, 2, 2})), "folded into a Linear");
}

TEST_CASE("a frozen batch norm learns nothing, even in training") {
  manual_seed(2);
  Sequential model{Linear{2, 2}, BatchNorm{2}};
  scramble(model);
  const Tensor x = randn({4, 2});
  Sequential in_eval = clone(model);
  in_eval.eval();

  Sequential copy = model;
  CHECK(freeze_batch_norm(copy) == 1);
  CHECK(clone(model).at<BatchNorm>(1).is_frozen());
  model.train();
  Tape tape;
  const Tensor y = model(x);
  CHECK(distance(y, in_eval(x)) == 0);
  CHECK(tape.gradient(sum(y), model.parameters()).size() == 2);
  CHECK(distance(model.at<BatchNorm>(1).running_mean(), in_eval.at<BatchNorm>(1).running_mean()) ==
        0);

  freeze_batch_norm(model, false);
  CHECK(model.at<BatchNorm>(1).weight.trainable());
  CHECK(distance(model(x), y) > 0.01);
}

TEST_CASE("recomputed statistics are those of the whole data set, however it is batched") {
  BatchNorm norm{1};
  const TensorDataset data{counting({10, 1}) + 1e6, zeros({10}, DType::i64)};
  recompute_batch_norm(norm, data.batches(GENERATE(4, 3, 1)));
  CHECK(norm.running_mean().item() == 1e6 + 4.5);
  CHECK(norm.running_var().item() == Approx(82.5 / 9));
  CHECK(norm.is_training());

  CHECK_REFUSED(recompute_batch_norm(norm,
                                     [&] {
                                       norm(ones({2, 1})), norm(ones({2, 5}));
                                     }),
                "channels");
  CHECK(norm.running_mean().item() == 1e6 + 4.5);
  CHECK(norm.is_training());
}
