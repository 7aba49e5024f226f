// Products in a process that is not the usual one. Each case is a run of this program, under the
// variables that tests/CMakeLists.txt gives it.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <tare/tare.hpp>

using namespace tare;

namespace {

// Whether a convolution and a matmul, and their gradients, agree with f64's.
bool products_are_right() {
  Generator generator{5};
  const Tensors given{randn({6, 10, 14, 14}, generator), randn({20, 10, 3, 3}, generator),
                      randn({144, 300}, generator)};
  const auto gradients = [&](DType dtype) {
    Tape tape;
    Tensors inputs;
    for (const Tensor& x : given) inputs.push_back(tape.watch(x.to(dtype)));
    const Tensor y = matmul(conv2d(inputs[0], inputs[1]).reshape({-1, 144}), inputs[2]);
    return tape.gradient(sum(square(y)), inputs);
  };
  const Tensors got = gradients(DType::f32);
  const Tensors exact = gradients(DType::f64);
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!(max(abs(got[i].to(DType::f64) - exact[i])).item() < 1e-5 * max(abs(exact[i])).item()))
      return false;
  }
  return true;
}

bool in_a_parallel_region() {
  std::atomic<int> wrong = 0;
#ifdef _OPENMP
#pragma omp parallel for num_threads(2)
#endif
  for (int i = 0; i < 2; ++i) wrong += products_are_right() ? 0 : 1;
  return wrong == 0;
}

bool in_a_child() {
  if (fork() == 0) {
    alarm(60);
    _exit(products_are_right() ? 0 : 1);
  }
  int status = 1;
  wait(&status);
  return status == 0;
}

// Made before any static of the libraries, and so destroyed after them.
struct AtExit {
  AtExit() = default;
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit() {
    if (is_armed && !products_are_right()) _exit(1);
  }
  bool is_armed = false;
} at_exit;

}  // namespace

int main(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  set_num_threads(3);
  at_exit.is_armed = name == "static_destructor";
  const bool is_right = products_are_right() &&
                        (name != "parallel_region" || in_a_parallel_region()) &&
                        (name != "fork" || in_a_child());
  return is_right && products_are_right() ? 0 : 1;
}
