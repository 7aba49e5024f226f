#include <cmath>

#include "../export_cases.hpp"

void add_elementwise_cases(Cases& cases) {
  cases.add("exponential units", Sequential{ELU{0.5}, CELU{2}, SELU{}, CELU{-4}});
  cases.op("smooth and hard gates", [](X x) {
    return stack({gelu_tanh(3 * x), mish(3 * x), hardsigmoid(3 * x), hardswish(3 * x)}, 1);
  });
  cases.op("circular functions", [](X x) {
    const Tensor inside = 0.9 * tanh(x);
    return stack({tan(inside), asin(inside), acos(inside), atan(x)}, 1);
  });
  cases.op("hyperbolic functions", [](X x) {
    return stack({sinh(x / 2), cosh(x / 2), asinh(x), acosh(abs(x) + 1.1), atanh(0.9 * tanh(x))},
                 1);
  });
  cases.op("logarithms", [](X x) {
    const Tensor positive = abs(x) + 0.5;
    return stack({log2(positive), log10(positive), reciprocal(positive)}, 1);
  });
  cases.op("atan2", [](X x) { return atan2(x, sin(5 * x)); });
  cases.op("atan2 of zeros and infinities",
           [](X x) {
             const Tensor edges = tensor({0.F, -0.F, 1.F, -1.F, INFINITY, -INFINITY});
             return atan2(edges.reshape({6, 1}) * exp(x), edges);
           },
           {5, 1, 1});
  cases.op("tensor bounds", [](X x) {
    return stack({clamp(x, sin(3 * x), cos(x)), clamp(x, sin(3 * x), {}), clamp(x, -0.5, cos(x)),
                  maximum(0.0, x)},
                 1);
  });
  cases.op("masks as numbers", [](X x) {
    const Tensor mask = x > 0;
    return x * mask + (1 - mask) + where(mask, 2.0, -1.0) + minimum(mask, x < 1);
  });
  cases.op("integers", [](X x) {
    const Tensor n = floor(4 * x).to(DType::i64);
    return stack({abs(n), -n, sign(n), square(n), minimum(n, -n), clamp(n, -2, 3), n * (x > 0),
                  where(x > 0, 1, -1)},
                 1);
  });
}
