// A program that links only tare::kernels and is built with -fno-exceptions. It runs every kernel
// while it counts allocations.
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <tare/kernels.hpp>

namespace {

using namespace tare;
using namespace tare::kernels;

int allocations = 0;
int passed = 0;
int failed = 0;
std::array<std::byte, 1 << 16> scratch;

void check(bool holds) { ++(holds ? passed : failed); }

// Every set holds as many -1 as 1, so every norm gives x back, and a constant dy gives Σ dy * x =
// 0.
template <class T>
void run_kernels(Layout layout) {
  std::array<T, 32> x{};
  std::array<T, 32> dy{};
  std::array<T, 32> result{};
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] = T((i + i / 4) % 2 == 0 ? 1.F : -1.F);
    dy[i] = T(1.F);
  }
  const auto result_is = [&](double times_x, double plus) {
    bool close = true;
    for (std::size_t i = 0; i < x.size(); ++i)
      close = close && std::abs(result[i] - (times_x * x[i] + plus)) < 1e-5;
    return close;
  };
  for (const NormKind kind : {NormKind::batch, NormKind::instance, NormKind::group, NormKind::layer,
                              NormKind::rms, NormKind::scale_shift}) {
    const Norm norm{.kind = kind,
                    .shape = {2, 4, 4},
                    .dtype = dtype_of<T>,
                    .layout = layout,
                    .eps = 0,
                    .groups = 2};
    check(forward(norm, {.x = x, .y = result}, scratch) == Status::ok && result_is(1, 0));
    check(backward(norm, {.x = x, .dy = dy, .dx = result}, scratch) == Status::ok &&
          result_is(0, kind == NormKind::rms || kind == NormKind::scale_shift ? 1 : 0));
  }
  const std::array sizes{2, 4, 4};
  const Lrn lrn{
      .shape = sizes, .dtype = dtype_of<T>, .layout = layout, .size = 1, .alpha = 1, .beta = 1};
  check(forward(lrn, {x, result}, scratch) == Status::ok && result_is(0.5, 0));
  check(backward(lrn, {x, dy, result}, scratch) == Status::ok && result_is(0, 0));
}

}  // namespace

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZER_OWNS_MALLOC
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZER_OWNS_MALLOC
#endif
#endif

// glibc lets a program replace malloc, which is also where operator new ends up.
#if defined(__GLIBC__) && !defined(SANITIZER_OWNS_MALLOC)
extern "C" void* __libc_malloc(std::size_t);  // NOLINT(bugprone-reserved-identifier)
extern "C" void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
#else
void* operator new(std::size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, std::size_t /*bytes*/) noexcept { std::free(data); }
#endif

int main() {
  const int at_start = allocations;
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    run_kernels<double>(layout);
    run_kernels<float>(layout);
    run_kernels<Float16>(layout);
    run_kernels<BFloat16>(layout);
  }
  check(allocations == at_start);

  void* volatile probe = operator new(1);  // shows that the counter counts
  operator delete(probe);
  check(allocations > at_start);
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed == 0 ? 0 : 1;
}
