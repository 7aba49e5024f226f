// ONNX's operators for indexing and ordering.
#include <cmath>

#include "graphs.hpp"

TEST_CASE("Slice going backwards from before the start takes the first element") {
  const auto sliced = [](Index start) {
    return values(
        result_of("Slice", counting({3}), {tensor({start}), tensor({-9}), {}, tensor({-1})}));
  };
  CHECK(sliced(-2) == Values{1, 0});
  CHECK(sliced(-7) == Values{0});
}

TEST_CASE("GatherND and ScatterND read tuples of positions, from either end") {
  const Tensor x = counting({2, 2, 2});
  CHECK(values(result_of("GatherND", x, {tensor({{0, 1}, {-1, 0}})})) == Values{2, 3, 4, 5});
  CHECK(values(result_of("GatherND", x, {tensor({{1}, {0}})}, {{"batch_dims", 1}})) ==
        Values{2, 3, 4, 5});
  const Tensors twice{tensor({{0, 1, 1}, {0, -1, -1}}), tensor({10., 20.})};
  CHECK(values(result_of("ScatterND", x, twice))[3] == 20);
  CHECK(values(result_of("ScatterND", x, twice, {{"reduction", "add"}}))[3] == 33);
  CHECK_REFUSED(result_of("GatherND", x, {tensor({{0, 2}})}), "GatherND", "index 2");
  CHECK_REFUSED(result_of("GatherND", x, {tensor({0, 0, 0, 0})}), "[4]", "[2, 2, 2]");
  CHECK_REFUSED(result_of("ScatterND", x, {tensor({{0}}), counting({2})}), "[2]", "[1, 2, 2]");
  CHECK_REFUSED(result_of("ScatterND", x, twice, {{"reduction", "mul"}}), "not supported", "'mul'");
}

TEST_CASE("ScatterElements takes negative indices, and may add") {
  const Tensors given{tensor({{-1, 2}}), tensor({{10., 20.}})};
  CHECK(values(result_of("ScatterElements", counting({2, 3}), given,
                         {{"axis", 1}, {"reduction", "add"}})) == Values{0, 1, 32, 3, 4, 5});
}

TEST_CASE("CumSum may leave out its own element, and run backwards") {
  const auto summed = [](Index exclusive, Index reverse) {
    return values(result_of("CumSum", tensor({1., 2., 4.}), {scalar(-1)},
                            {{"exclusive", exclusive}, {"reverse", reverse}}));
  };
  CHECK(summed(0, 0) == Values{1, 3, 7});
  CHECK(summed(1, 0) == Values{0, 1, 3});
  CHECK(summed(0, 1) == Values{7, 6, 4});
  CHECK(summed(1, 1) == Values{6, 4, 0});
}

TEST_CASE("TopK has k as an attribute in opset 9, and as an input later") {
  const Tensor x = tensor({2., 9., 4.});
  CHECK(values(result_of("TopK", x, {}, {{"k", 2}}, 9)) == Values{9, 4});
  CHECK(values(result_of("TopK", x, {tensor({2})}, {{"largest", 0}})) == Values{2, 4});
  CHECK_REFUSED(result_of("TopK", x), "TopK", "one k");
}

TEST_CASE("Compress, NonZero, IsInf, EyeLike and Range follow ONNX's rules") {
  const Tensor x = counting({2, 3});
  CHECK(values(result_of("Compress", x, {tensor({false, true})}, {{"axis", -1}})) == Values{1, 4});
  CHECK(values(result_of("Compress", x, {tensor({false, true, false, true})})) == Values{1, 3});
  CHECK(distance(result_of("NonZero", x > 3), tensor({{1, 1}, {1, 2}})) == 0);
  CHECK(values(result_of("IsInf", tensor({-HUGE_VAL, HUGE_VAL}), {}, {{"detect_negative", 0}})) ==
        Values{0, 1});
  CHECK(values(result_of("EyeLike", x, {}, {{"k", 1}})) == Values{0, 1, 0, 0, 0, 1});
  CHECK(values(result_of("Range", scalar(5), {scalar(0), scalar(-2)})) == Values{5, 3, 1});
  CHECK(result_of("Range", scalar(5), {scalar(0), scalar(2)}).shape() == Shape{0});
}

TEST_CASE("an Einsum or a GatherND past the limit is refused before it is made") {
  const Tensor side = ones({Index{1} << 16});
  CHECK_REFUSED(result_of("Einsum", side, {side}, {{"equation", "i,j"}}), "Einsum", "1073741824");
  CHECK_REFUSED(result_of("GatherND", unsqueeze(side, 0), {zeros({side.size(), 1}, DType::i64)}),
                "2^30");
}
