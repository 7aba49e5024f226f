#include "../export_cases.hpp"

namespace {

void add_subscript_cases(Cases& cases) {
  cases.op("subscripts", [](X x) { return x[{range(), range(1, {}, 2), new_axis, -1}]; });
  cases.op("subscripts, backwards", [](X x) { return x[{ellipsis, range(-2, 1, -2), 0}]; });
  cases.op("subscripts, tensors", [](X x) {
    return x[{range(), tensor({{0}, {-1}}), range(), tensor({1, -3, 4})}];
  });
  cases.op("subscripts, a constant mask", [](X x) { return x[{ellipsis, arange(8) > 4}]; });
  cases.op("subscripts, a mask of the input", [](X x) { return x * sum(x[x > 2]) / 100; });
  cases.op("nonzero", [](X x) { return x + sum(nonzero(x[{range(), 0, 0}] > 0)).to(x.dtype()); });
  cases.op("index_put", [](X x) {
    return index_put(x, {range(), range(4, 0, -3), 2}, x[{range(), range(0, 2), 0}]);
  });
  cases.op("index_put, a number", [](X x) { return index_put(x, {ellipsis, -1}, 7); });
  cases.op("index_put, a mask", [](X x) { return index_put(x, x < 0, 0.5); });
  for (const bool accumulate : {false, true}) {
    cases.op(accumulate ? "index_put, added" : "index_put, indices", [accumulate](X x) {
      const Tensor rows = tensor({5, accumulate ? -1 : 0});
      return index_put(x, {range(), rows}, x[{range(), range(1, 3)}], {accumulate});
    });
  }
  cases.op("scatter", [](X x) {
    return scatter(x, 2, topk(x, 3, 2).indices, -x[{ellipsis, range(0, 3), range()}]);
  });
  cases.op("scatter_add", [](X x) { return scatter_add(x, -1, (x > 0).to(DType::i64), x); });
}

void add_ordering_cases(Cases& cases) {
  cases.op("flip and roll", [](X x) { return roll(flip(x, {1, -1}), {2, -9}, {2, 3}); });
  cases.op("repeat", [](X x) { return repeat_interleave(repeat(x, {1, 2, 1, 3}), 2, 2); });
  cases.op("triangles", [](X x) { return tril(x, 1) - 2 * triu(x, -2); });
  cases.op("diagonal", [](X x) { return diagonal(x, 1, 3, 1); });
  cases.op("sort",
           [](X x) { return sort(x, 1).values + sort(x, -1, {.descending = true}).values; });
  cases.op("argsort, with ties", [](X x) { return argsort(x > 0, -1, {.descending = true}); });
  cases.op("topk", [](X x) { return topk(x, 2, 1, {.largest = false}).values; });
  cases.op("cumsum", [](X x) { return cumsum(x, 1) + cumsum(x > 0, -1).to(x.dtype()); });
  cases.op("prod", [](X x) { return prod(tanh(x) + 0.5, {1, 3}, {.keepdim = true}); });
  cases.op("prod of integers", [](X x) { return prod((x > 0).to(DType::i64) + 1, 2); });
  cases.op("any and all", [](X x) { return (any(x > 1, 1) & !all(x > -1, 1)).to(x.dtype()); });
  cases.op("finite or not", [](X x) {
    const Tensor y = log(floor(x));
    return where(isnan(y), 1, where(isinf(y), 2, where(isfinite(y), y, 3)));
  });
  cases.op("ranges", [](X x) {
    const Tensor row = linspace(-1, 2, 8) + arange(0.5, 2.4, 0.25) + arange(9, -7, -2, x.dtype());
    return x * eye(7, 8) + row;
  });
  cases.op("einsum", [](X x) { return einsum("bhid,bhjd->bhij", x, sin(x)); });
  cases.op("einsum of three", [](X x) {
    return einsum("...ij,...kj,...kk->...i", x, x, x[{ellipsis, range(1, {})}]) / 20;
  });
}

}  // namespace

void add_indexing_cases(Cases& cases) {
  add_subscript_cases(cases);
  add_ordering_cases(cases);
  cases.add(case_of("embedding, with padding",
                    std::make_shared<Embedding>(9, 4, EmbeddingOptions{.padding_idx = 0}),
                    randint(0, 9, {5, 6})));
}
