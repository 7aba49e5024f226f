// Getting values in and out of other people's containers.
#include <tare/eigen.hpp>
#include <tare/xtensor.hpp>

#include "lib/xtensor.hpp"
#include "support/testing.hpp"

TEST_CASE("tensors copy from and into spans, and lend one") {
  std::array<float, 4> buffer{1, 2, 3, 4};
  const Tensor x = tensor(std::span{buffer}.first(2));
  (x * 10).to(DType::f64).copy_to(std::span{buffer}.last(2));
  CHECK(buffer == std::array<float, 4>{1, 2, 10, 20});
  CHECK(x.span<float>().data() == x.value().data());
  CHECK_REFUSED(x.copy_to(buffer), "4 values", "[2]");
}

TEST_CASE("xtensor arrays keep their meaning, column-major and strided ones too") {
  const xt::xarray<double, xt::layout_type::column_major> columns{{0, 1, 2}, {3, 4, 5}};
  CHECK(distance(from_xtensor(columns), counting({2, 3})) == 0);
  CHECK(distance(from_xtensor(xt::view(columns, xt::all(), xt::range(0, 3, 2))),
                 tensor({{0, 2}, {3, 5}})) == 0);
  CHECK(distance(from_xtensor(xt::transpose(columns)), transpose(counting({2, 3}))) == 0);
  CHECK((to_xtensor<double, xt::layout_type::column_major>(counting({2, 3})) == columns));
  CHECK(to_xtensor<float>(scalar(2))() == 2);
}

TEST_CASE("Eigen matrices keep their meaning, column-major and strided ones too") {
  const Eigen::MatrixXf matrix = to_eigen<float>(counting({2, 3}));
  CHECK(matrix(1, 0) == 3);
  CHECK(distance(from_eigen(matrix), counting({2, 3})) == 0);
  CHECK(distance(from_eigen(matrix.row(1)), tensor({3, 4, 5})) == 0);
  CHECK(distance(from_eigen(matrix.array().rightCols(2).transpose() + 1),
                 tensor({{2, 5}, {3, 6}})) == 0);
  CHECK(to_eigen<double>(counting({3})).rows() == 3);
  CHECK_REFUSED(to_eigen<float>(zeros({1, 1, 1})), "to_eigen:");
}
