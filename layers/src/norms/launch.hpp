// Calling tare::kernels on arrays, with pooled scratch and the library's threads.
#pragma once

#include <tare/array.hpp>
#include <tare/kernels.hpp>
#include <tare/record.hpp>

#include "kernels/norm_plan.hpp"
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

/// For a kernel to write; empty if nobody wants that input's gradient.
inline Array room_for_gradient(const Backward& b, int input) {
  return b.needs(input) ? Array::uninitialized(b.input_shape(input), b.input_dtype(input))
                        : Array{};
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
  const std::shared_ptr<void> buffer = allocate_buffer(scratch_bytes);
  require_ok(op, input,
             kernel(std::span{static_cast<std::byte*>(buffer.get()), scratch_bytes}, threads));
}

inline std::span<const std::int64_t> lengths_of(const Tensor& lengths) {
  return lengths.defined() ? lengths.value().span<std::int64_t>() : std::span<const std::int64_t>{};
}

/// One pass of a mean and variance norm, or one stage of it.
template <class Buffers>
void launch(std::string_view op, const kernels::Norm& norm, const Buffers& buffers,
            const kernels::Pooling* pooling = nullptr, const kernels::Stage* stage = nullptr) {
  const kernels::NormPlan plan{
      norm, {num_threads(), !buffers.lengths.empty(), stage != nullptr, pooling}};
  with_resources(op, norm.shape,
                 kernels::scratch_bytes(
                     plan, requires { buffers.dy; }),
                 [&](std::span<std::byte> scratch, const kernels::Threads& threads) {
                   return kernels::run_pass(plan, buffers, scratch, threads, stage);
                 });
}

}  // namespace tare
