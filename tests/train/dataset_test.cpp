#include <algorithm>
#include <cmath>

#include "support/testing.hpp"

TEST_CASE("shuffled batches hold each example once, with its own label") {
  const TensorDataset data{counting({10, 1}), counting({10}).to(DType::i64)};
  const auto order = [&](std::uint64_t seed) {
    Generator generator{seed};
    Values seen;
    for (const auto& [inputs, labels] :
         data.batches(4, {.shuffle = true, .generator = &generator})) {
      CHECK(inputs.dtype() == DType::f32);
      CHECK(values(inputs) == values(labels));
      for (const double label : values(labels)) seen.push_back(label);
    }
    return seen;
  };
  Values first = order(1);
  CHECK(first == order(1));
  CHECK(first != order(2));
  std::sort(first.begin(), first.end());
  CHECK(first == values(data.labels()));
  CHECK(data.batches(4).size() == 3);
  CHECK(data.batches(4, {.drop_last = true}).size() == 2);
  CHECK_REFUSED(data.batches(0), "batch size");
  CHECK_REFUSED(data.batches(4)[3], "no batch 3");
}

TEST_CASE("images stay u8 until batched, then are scaled and laid out") {
  const TensorDataset data{tensor({0, 51, 102, 255}, {1, 2, 1, 2}).to(DType::u8), tensor({0})};
  CHECK(data.get(std::vector<Index>{0}).inputs.dtype() == DType::u8);
  CHECK(distance(data.batches(1, {.layout = Layout::nhwc, .dtype = DType::f64})[0].inputs,
                 tensor({0.0, 0.4, 0.2, 1.0}, {1, 1, 2, 2})) == 0);
}

TEST_CASE("labels that do not fit are refused") {
  CHECK_REFUSED(TensorDataset(zeros({2, 1}), tensor({0, 3}), 3), "label 3", "row 1", "3 classes");
  CHECK_REFUSED(TensorDataset(zeros({2, 1}), tensor({0, -1})), "label -1");
  CHECK_REFUSED(TensorDataset(zeros({2, 1}), tensor({0})), "[2, 1]", "[1]");
}

TEST_CASE("a folder of IDX files loads, and each fault in it is named") {
  const Folder folder;
  CHECK_REFUSED(load_dataset(folder.path), "train-labels-idx1-ubyte");
  write_image_folder(folder, 8);
  const DataSplit data = load_dataset(folder.path);
  CHECK(data.train.classes() == 4);
  CHECK(data.test.inputs().shape() == Shape{8, 1, 8, 8});

  folder.write("t10k-labels-idx1-ubyte", idx_bytes(full({8}, 9)));
  CHECK_REFUSED(load_dataset(folder.path), "test label 9");
  folder.write("t10k-labels-idx1-ubyte", idx_bytes(zeros({7})));
  CHECK_REFUSED(load_dataset(folder.path), "t10k-labels", "[7]", "8 integer labels");
  CHECK_REFUSED(load_dataset("spiral"), "spiral", "spirals");
}

TEST_CASE("evaluation weighs a short last batch by its size, in eval mode") {
  manual_seed(1);
  Sequential model{Linear{2, 3}, BatchNorm{3}};
  const DataSplit data = load_dataset("spirals");
  const Evaluation result = evaluate(model, data.test.batches(1000));
  CHECK(model.is_training());
  model.eval();
  const Tensor logits = model(data.test.inputs());
  CHECK(result.loss == Approx(cross_entropy(logits, data.test.labels()).item()));
  CHECK(result.accuracy == Approx(accuracy(logits, data.test.labels())));
}

TEST_CASE("flips and crops move a target that is an image with its input") {
  const Tensor x = (counting({12, 2, 4, 6}) + 1).to(DType::f32);
  const auto batch_of = [&](const Tensor& targets, Layout layout = Layout::nchw) {
    const TensorDataset data{x, targets};
    Generator generator{1};
    return data.batches(12,
                        {.layout = layout, .generator = &generator, .flip = true, .crop = 2})[0];
  };
  const auto first_channel = [](const Tensor& images) {
    return slice(images, 1, 0, 1).reshape({12, 4, 6});
  };
  const auto doubled = [](const Tensor& images) {
    return broadcast_to(images.reshape({12, 2, 4, 1, 6, 1}), {12, 2, 4, 2, 6, 2})
        .reshape({12, 2, 8, 12});
  };
  const Tensor moved = batch_of(x).inputs;
  REQUIRE(distance(moved, x) > 0);
  CHECK(distance(batch_of(x).labels, moved) == 0);
  CHECK(distance(batch_of(first_channel(x)).labels, first_channel(moved)) == 0);
  CHECK(distance(batch_of(doubled(x)).labels, doubled(moved)) == 0);
  const Batch last = batch_of(change_layout(x, Layout::nchw, Layout::nhwc), Layout::nhwc);
  CHECK(distance(last.labels, last.inputs) == 0);

  const Tensor vectors = counting({12, 5, 3}).to(DType::f32);
  CHECK(distance(batch_of(vectors).labels, vectors) == 0);
  CHECK_REFUSED(batch_of(x.reshape({12, -1})), "flattened", "[12, 48]");
  CHECK_REFUSED(batch_of(zeros({12, 2, 3})), "may be maps");
  CHECK_REFUSED(batch_of(zeros({12, 3, 5})), "may be maps");
  CHECK_REFUSED(batch_of(zeros({12, 1, 2, 3})), "too coarse");
  CHECK_REFUSED(batch_of(zeros({12, 1, 5, 5})), "[12, 1, 5, 5]");
}
