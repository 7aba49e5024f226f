#include <algorithm>
#include <numeric>

#include "support/testing.hpp"

TEST_CASE("the generator is Philox4x32-10") {
  // The published answer for a zero key and counter is 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
  CHECK(values(Generator{0}.uniform({2}, 0, 1, DType::f64)) ==
        Values{static_cast<double>(0xe169c58d6627e8d5U >> 11) * 0x1p-53,
               static_cast<double>(0x9b00dbd8bc57ac4cU >> 11) * 0x1p-53});
}

TEST_CASE("random numbers depend on the seed and position, not on the threads") {
  const auto draw = [](std::uint64_t seed, int threads) {
    const ThreadCount count{threads};
    manual_seed(seed);
    return values(randn({20001}));
  };
  CHECK(draw(1, 1) == draw(1, 3));
  CHECK(draw(1, 1) != draw(2, 1));
  Generator resumed{default_generator().seed(), default_generator().position()};
  CHECK(values(tare::rand({5})) == values(resumed.uniform({5}, 0, 1)));
}

TEST_CASE("uniform and normal numbers have the right moments and range") {
  Generator generator{3};
  const Tensor normal = generator.normal({200000}, 2, 3, DType::f64);
  CHECK(mean(normal).item() == Approx(2).margin(0.03));
  CHECK(mean(square(normal - 2)).item() == Approx(9).margin(0.1));
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    const Values uniform = values(generator.uniform({100000}, 0, 1, dtype));
    CHECK(mean(tensor(uniform)).item() == Approx(0.5).margin(0.006));
    CHECK(*std::max_element(uniform.begin(), uniform.end()) < 1);
  }
  CHECK_REFUSED(generator.uniform({1}, 0, 1, DType::i64), "uniform", "i64");
}

TEST_CASE("a permutation holds each number once, and any may come first") {
  Generator generator{5};
  std::vector<int> firsts(3);
  for (int i = 0; i < 3000; ++i) ++firsts[generator.permutation(3)[0]];
  for (const int count : firsts) CHECK(count == Approx(1000).margin(100));
  std::vector<Index> order = generator.permutation(100);
  std::sort(order.begin(), order.end());
  CHECK(order == counting({100}).to_vector<Index>());
}
