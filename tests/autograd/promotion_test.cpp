// Booleans, integers and plain numbers in element-wise ops.
#include <cmath>

#include "support/testing.hpp"

namespace {

bool is_exactly(const Tensor& x, DType dtype, const Values& expected) {
  return x.dtype() == dtype && values(x) == expected;
}

}  // namespace

TEST_CASE("a boolean takes the floating dtype beside it, on either side") {
  const DType dtype = GENERATE(DType::f64, DType::f32, DType::f16, DType::bf16);
  CAPTURE(dtype);
  Tape tape;
  const Tensor x = tape.watch(tensor({-2.0, 4.0}).to(dtype));
  const Tensor mask = x > 0;
  CHECK(is_exactly(x * mask, dtype, {0, 4}));
  CHECK(is_exactly(mask + x, dtype, {-2, 5}));
  CHECK(is_exactly(x - mask, dtype, {-2, 3}));
  CHECK(is_exactly(mask / x, dtype, {0, 0.25}));
  CHECK(is_exactly(pow(x, mask), dtype, {1, 4}));
  CHECK(is_exactly(minimum(mask, x), dtype, {-2, 1}));
  CHECK(is_exactly(where(mask, x, !mask), dtype, {1, 4}));
  CHECK(is_exactly(clamp(x, mask, 3), dtype, {0, 3}));
  CHECK(is_exactly(mask > x, DType::boolean, {1, 0}));
  CHECK(is_exactly(tape.gradient(sum(mask * x * x), x), dtype, {0, 8}));
}

TEST_CASE("a boolean with no other dtype beside it is f32, and beside i64 is i64") {
  const Tensor mask = tensor({false, true});
  CHECK(is_exactly(mask + mask, DType::f32, {0, 2}));
  CHECK(is_exactly(1 - mask, DType::f32, {1, 0}));
  CHECK(is_exactly(mask / 4, DType::f32, {0, 0.25}));
  CHECK(is_exactly(-mask, DType::f32, {0, -1}));
  CHECK(is_exactly(sqrt(mask), DType::f32, {0, 1}));
  CHECK(is_exactly(rsqrt(mask), DType::f32, {INFINITY, 1}));
  CHECK(is_exactly(pow(3, mask), DType::f32, {1, 3}));
  CHECK(is_exactly(maximum(0.5, mask), DType::f32, {0.5, 1}));
  CHECK(is_exactly(clamp(mask, 0.25, 0.5), DType::f32, {0.25, 0.5}));
  CHECK(is_exactly(tensor({5, 7}) * mask, DType::i64, {0, 7}));
  CHECK(is_exactly(tensor({0, 7}) == mask, DType::boolean, {1, 0}));
  CHECK(is_exactly(maximum(mask, !mask), DType::boolean, {1, 1}));
}

TEST_CASE("other dtypes still do not mix") {
  const Tensor mask = tensor({false, true});
  const Tensor x = tensor({1.0, 2.0});
  CHECK_REFUSED(x * (1 - mask), "mul:", "f64", "f32");
  CHECK_REFUSED(x * arange(2), "mul:", "i64");
  CHECK_REFUSED(minimum(arange(2), x), "minimum:", "i64", "f64");
  CHECK_REFUSED(mask * Tensor{}, "mul:");
}

TEST_CASE("a mask under mixed precision leaves bf16 as it is") {
  const MixedPrecision scope;
  const Tensor y = matmul(ones({2, 2}), ones({2}));
  CHECK(is_exactly(y * (y > 0), DType::bf16, {2, 2}));
  CHECK(is_exactly(y * (1 - (y < 0)), DType::f32, {2, 2}));
}

TEST_CASE("where picks between numbers") {
  const Tensor mask = tensor({false, true});
  CHECK(is_exactly(where(mask, 1.0, 0.0), DType::f32, {0, 1}));
  CHECK(is_exactly(where(mask, 0, -INFINITY), DType::f32, {-INFINITY, 0}));
  CHECK(is_exactly(where(mask, 1, -1), DType::i64, {-1, 1}));
  CHECK(is_exactly(where(mask, false, true), DType::boolean, {1, 0}));
  CHECK(is_exactly(where(mask, mask, 0), DType::boolean, {0, 1}));
  CHECK(is_exactly(where(mask, mask, 0.5), DType::f32, {0.5, 1}));
  CHECK_REFUSED(where(mask, arange(2), 0.5), "where:", "0.5", "i64");
  CHECK_REFUSED(where(ones({2}), 1.0, 0.0), "where:", "boolean");
}

TEST_CASE("a number may come first in minimum and maximum") {
  Tape tape;
  const Tensor x = tape.watch(tensor({-1.0, 0.0, 2.0}));
  CHECK(is_exactly(minimum(0.5, x), DType::f64, {-1, 0, 0.5}));
  CHECK(is_exactly(maximum(0.0, x), DType::f64, {0, 0, 2}));
  CHECK(values(tape.gradient(sum(maximum(0.0, x)), x)) == Values{0, 0.5, 1});
}

TEST_CASE("integers keep every digit through abs, minimum and clamp", "[simd]") {
  using Whole = std::vector<Index>;
  constexpr Index big = (Index{1} << 60) + 1;
  const Tensor x = tensor(Whole{-big, -3, 0, big});
  const Tensor bound = scalar(big - 1);
  CHECK(abs(x).to_vector<Index>() == Whole{big, 3, 0, big});
  CHECK((-x).to_vector<Index>() == Whole{big, 3, 0, -big});
  CHECK(sign(x).to_vector<Index>() == Whole{-1, -1, 0, 1});
  CHECK(minimum(x, bound).to_vector<Index>() == Whole{-big, -3, 0, big - 1});
  CHECK(maximum(-1, x).to_vector<Index>() == Whole{-1, -1, 0, big});
  CHECK(clamp(x, -bound, bound).to_vector<Index>() == Whole{1 - big, -3, 0, big - 1});
  CHECK(clamp(x, -2.5, bound).to_vector<Index>() == Whole{-2, -2, 0, big - 1});
  CHECK(is_exactly(square(tensor({-3, 4})), DType::i64, {9, 16}));
  CHECK(abs(scalar(INT64_MIN)).to_vector<Index>() == Whole{INT64_MIN});
  CHECK_REFUSED(minimum(x, 0.5), "minimum:", "0.5", "i64");

  const Tensor many = arange(50001) - 25000;
  CHECK(values(maximum(many, -many)) == values(abs(many.to(DType::f64))));
  CHECK(values(abs(many)) == values(abs(many.to(DType::f64))));
}

TEST_CASE("pixels are held to bounds as u8", "[simd]") {
  const Tensor pixels = tensor({0, 100, 255}).to(DType::u8);
  CHECK(is_exactly(clamp(pixels, 16, 235), DType::u8, {16, 100, 235}));
  CHECK(is_exactly(clamp(pixels, -5, 300), DType::u8, {0, 100, 255}));
  CHECK(is_exactly(minimum(abs(pixels), 200), DType::u8, {0, 100, 200}));
  CHECK_REFUSED(-pixels, "neg:", "u8");
}

TEST_CASE("where keeps the sign of an integer beside an unsigned one") {
  const Tensor mask = tensor({false, true});
  CHECK(is_exactly(where(mask, 1U, -1), DType::i64, {-1, 1}));
  CHECK(is_exactly(where(~mask, -1, std::size_t{1}), DType::i64, {-1, 1}));
  CHECK(is_exactly(where(mask, true, std::uint8_t{2}), DType::i64, {2, 1}));
  CHECK_REFUSED(~arange(2), "not:", "i64");
}

TEST_CASE("a 64-bit integer keeps every digit where it takes an element's place") {
  using Whole = std::vector<Index>;
  const Tensor x = tensor({1, 2});
  for (const Index big : {INT64_MAX, INT64_MAX - 1, (Index{1} << 53) + 1}) {
    CHECK(minimum(x, big).to_vector<Index>() == Whole{1, 2});
    CHECK(maximum(big, x).to_vector<Index>() == Whole{big, big});
    CHECK(where(x == 1, x, big).to_vector<Index>() == Whole{1, big});
    CHECK(where(x == 1, big, x).to_vector<Index>() == Whole{big, 2});
    CHECK(index_put(x, 0, big).to_vector<Index>() == Whole{big, 2});
    CHECK(scatter(x, 0, tensor({1}), big).to_vector<Index>() == Whole{1, big});
  }
  CHECK(is_exactly(minimum(tensor({1.F, 5.F}), Index{3}), DType::f32, {1, 3}));
}
