// Lesson 9: a backward pass is a computation like any other, so a tape can record it.
#include <iostream>
#include <tare/arithmetic.hpp>
#include <tare/check.hpp>
#include <tare/derivatives.hpp>
#include <tare/reductions.hpp>
#include <tare/tape.hpp>

using namespace tare;

namespace {

void differentiate_twice() {
  Tape outer;
  const Tensor t = outer.watch(scalar(2.0));
  Tape inner;
  const Tensor x = inner.watch(t);
  const Tensor first = inner.gradient(exp(x * x), x);
  const std::vector<RecordedOp> recorded = outer.ops();
  const Tensor second = outer.gradient(first, t);

  std::cout << "first " << first << ", second " << second << "\nthe outer tape held:";
  for (const RecordedOp& op : recorded) std::cout << ' ' << op.name;
  std::cout << '\n';
}

Tensor bowl(const Tensor& x) { return square(sum(square(x))); }

// x³, with a rule that leaves tensors for plain numbers, as a hand-written kernel does.
Tensor cube(const Tensor& x, const RecordOptions& options) {
  const auto rule = [](const Backward& b) {
    const double value = b.input(0).item();
    return Tensors{scalar(3 * value * value * b.dy().item())};
  };
  return record("cube", scalar(x.item() * x.item() * x.item()).value(), {x}, rule, options);
}

void judge(const char* label, const RecordOptions& options) {
  const auto op = [&](const Tensor& x) { return cube(x, options); };
  std::cout << label << "second derivative at 2 is ";
  try {
    std::cout << hessian(op, scalar(2.0));
  } catch (const Error&) {
    std::cout << "refused";
  }
  for (const int order : {1, 2})
    std::cout << ", order " << order << ' '
              << check_gradients(op, scalar(2.0), {.order = order}).verdict;
  std::cout << '\n';
}

}  // namespace

int main() {
  std::cout.precision(4);
  differentiate_twice();

  const Tensor x = tensor({1.0, 2.0});
  std::cout << "\nHessian\n" << hessian(bowl, x) << '\n';
  std::cout << "times [1, -1]: " << hvp(bowl, x, tensor({1.0, -1.0})) << "\n\n";

  judge("kernel alone:    ", {});
  judge("with definition: ",
        {.definition = [](const Tensors& in) { return in[0] * in[0] * in[0]; }});
}
