#include "../export_cases.hpp"

void add_science_cases(Cases& cases) {
  cases.op("det", det, {5, 2, 3, 3});
  cases.add("recompute", Linear{4, 4}, {randn({5, 4})}, [](const Linear& layer, const Tensors& x) {
    return Tensors{recompute_steps([&](X state, Index) { return tanh(layer(state)); }, x[0], 3)};
  });
}
