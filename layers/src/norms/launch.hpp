// Calling tare::kernels on arrays, with pooled scratch and the library's threads.
#pragma once

#include <tare/array.hpp>
#include <tare/kernels.hpp>

#include "lib/fail.hpp"
#include "lib/isa.hpp"
#include "lib/parallel.hpp"
#include "lib/pool.hpp"

namespace tare {

inline kernels::Input input_of(const Array& x) {
  return {x.data(), static_cast<std::size_t>(x.size()), x.dtype()};
}
inline kernels::Output output_of(Array& x) {
  return {x.writable_data(), static_cast<std::size_t>(x.size()), x.dtype()};
}

/// Of f64 statistics, which may be left out.
inline std::span<double> span_of(Array& x) {
  return x.defined() ? x.writable<double>() : std::span<double>{};
}
inline std::span<const double> span_of(const Array& x) {
  return x.defined() ? x.span<double>() : std::span<const double>{};
}

/// Throws if there is no instruction set to run on.
inline kernels::Threads library_threads() {
  required_isa();
  return {num_threads(), [](void*, int tasks, void (*task)(void*, int), void* argument) {
            run_tasks(tasks, task, argument);
          }};
}

inline void require_ok(std::string_view op, const Shape& input, kernels::Status status) {
  if (status != kernels::Status::ok)
    fail("{}: {} (input {})", op, kernels::describe(status), input);
}

/// Calls `kernel(scratch, threads)`, and throws unless its status is `ok`.
template <class Kernel>
void with_resources(std::string_view op, const Shape& input, std::size_t scratch_bytes,
                    const Kernel& kernel) {
  const kernels::Threads threads = library_threads();
  // With room to spare the kernels take faster plans. Only what they use is ever touched.
  scratch_bytes = 2 * scratch_bytes + static_cast<std::size_t>(threads.count) * (512 << 10);
  const std::shared_ptr<void> buffer = allocate_buffer(scratch_bytes);
  require_ok(op, input,
             kernel(std::span{static_cast<std::byte*>(buffer.get()), scratch_bytes}, threads));
}

template <class Description, class Buffers>
void launch(std::string_view op, const Description& description, const Buffers& buffers) {
  constexpr bool backward = requires { buffers.dy; };
  const std::size_t bytes = backward ? kernels::backward_scratch(description, num_threads())
                                     : kernels::forward_scratch(description, num_threads());
  with_resources(op, description.shape, bytes,
                 [&](std::span<std::byte> scratch, const kernels::Threads& threads) {
                   if constexpr (backward) {
                     return kernels::backward(description, buffers, scratch, threads);
                   } else {
                     return kernels::forward(description, buffers, scratch, threads);
                   }
                 });
}

}  // namespace tare
