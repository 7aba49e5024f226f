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

template <class Description, class Buffers>
void launch(std::string_view op, const Description& description, const Buffers& buffers) {
  constexpr bool backward = requires { buffers.dy; };
  required_isa();
  const kernels::Threads threads{num_threads(),
                                 [](void*, int tasks, void (*task)(void*, int), void* argument) {
                                   run_tasks(tasks, task, argument);
                                 }};
  const std::size_t bytes = backward ? kernels::backward_scratch(description, threads.count)
                                     : kernels::forward_scratch(description, threads.count);
  const std::shared_ptr<void> buffer = allocate_buffer(bytes);
  const std::span scratch{static_cast<std::byte*>(buffer.get()), bytes};
  kernels::Status status{};
  if constexpr (backward) {
    status = kernels::backward(description, buffers, scratch, threads);
  } else {
    status = kernels::forward(description, buffers, scratch, threads);
  }
  if (status != kernels::Status::ok)
    fail("{}: {} (input {})", op, kernels::describe(status), description.shape);
}

}  // namespace tare
