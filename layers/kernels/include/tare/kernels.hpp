// tare's normalization kernels on the caller's own memory (CMake target tare::kernels).
// Nothing here allocates, throws or starts a thread. docs/kernels.md shows how to use it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <tare/dtype.hpp>
#include <tare/layout.hpp>
#include <tare/norm_settings.hpp>
#include <tare/shape.hpp>
#include <type_traits>

namespace tare::kernels {

/// Unless it is `ok`, nothing was written.
enum class [[nodiscard]] Status{
    ok,         bad_shape, bad_dtype,          bad_setting,
    wrong_size, overlap,   too_little_scratch, no_instruction_set,
};

/// One line on what the status means.
const char* describe(Status status) noexcept;

/// Dense elements to read: a span, vector or array of double, float, Float16 or BFloat16, or a
/// pointer, a count and a dtype. One of size 0 is left out.
struct Input {
  const void* data = nullptr;
  std::size_t size = 0;
  DType dtype = DType::f32;

  constexpr Input() = default;
  constexpr Input(const void* first, std::size_t count, DType type)
      : data{first}, size{count}, dtype{type} {}
  template <class Values,
            class T = std::remove_cvref_t<decltype(*std::data(std::declval<Values&>()))>>
  constexpr Input(const Values& values)
      : Input{std::data(values), std::size(values), dtype_of<T>} {}
};

/// The same, to write.
struct Output {
  void* data = nullptr;
  std::size_t size = 0;
  DType dtype = DType::f32;

  constexpr Output() = default;
  constexpr Output(void* first, std::size_t count, DType type)
      : data{first}, size{count}, dtype{type} {}
  template <class Values,
            Element T = std::remove_reference_t<decltype(*std::data(std::declval<Values&>()))>>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): an Output has no data()
  constexpr Output(Values&& values) : Output{std::data(values), std::size(values), dtype_of<T>} {}
};

/// The caller's threads. `run` must call `task(argument, i)` for each i below `tasks`, in any
/// order or at once, and return when all have ended. Without it the kernels use the calling thread.
struct Threads {
  int count = 1;
  void (*run)(void* context, int tasks, void (*task)(void*, int), void* argument) = nullptr;
  void* context = nullptr;
};

/// Which elements share statistics. `scale_shift` has none.
enum class NormKind { batch, instance, group, layer, rms, scale_shift };

/// One normalization: y = activation(gamma * (x - mean) * rstd + beta).
struct Norm {
  NormKind kind = NormKind::batch;
  Shape shape{};  ///< Of x.
  DType dtype = DType::f32;
  Layout layout = Layout::nchw;
  double eps = 1e-5;
  bool training = true;  ///< If false, batch and instance norm need running statistics.
  Index groups = 0;      ///< Group norm's.
  int axis = -1;         ///< The first that layer and RMS norm take statistics over.
  Activation activation{};
  /// Lets instance and group norm take an [N, C] gamma or beta. Layer and RMS norm then need
  /// theirs for each index of the first axis, which must come before `axis`.
  bool per_sample = false;
  double gamma_offset = 0;  ///< Added to gamma, if there is one.
};

/// gamma and beta are optional. They and the running statistics have the dtype of x, or f32.
struct NormForward {
  Input x{};
  Input gamma{};  ///< One for each channel or for all; for layer and RMS norm, for each position.
  Input beta{};
  Input running_mean{};  ///< Only when not training; never updated.
  Input running_var{};
  Output y{};                    ///< May be x itself.
  std::span<double> mean{};      ///< Optional results, one for each set of elements.
  std::span<double> rstd{};      ///< 1 / sqrt(variance + eps)
  std::span<double> variance{};  ///< Biased.

  /// Like x; y may be it. Layer and RMS norm normalize x + residual, and the others add it before
  /// the activation.
  Input residual{};
  Output sum{};  ///< x + residual, if layer or RMS norm's is wanted. May be x or residual.
  /// For x of 3 axes, but not in layer or RMS norm: how many positions of each sample count. The
  /// others are never read, and get 0.
  std::span<const std::int64_t> lengths{};
};

/// Each gradient is computed only if it is given.
struct NormBackward {
  Input x{};  ///< For layer or RMS norm with a residual, the sum; dx is then the residual's too.
  Input dy{};
  Input gamma{};
  Input beta{};  ///< Needed only under an activation.
  Input running_mean{};
  Input running_var{};
  std::span<const double> mean{};  ///< From the forward pass. Without them they are recomputed.
  std::span<const double> rstd{};
  Output dx{};  ///< May be x, dy or dsum itself.
  Output dgamma{};
  Output dbeta{};

  Input dsum{};        ///< Layer and RMS norm add it to dx.
  Input residual{};    ///< Of the other norms. Needed only under an activation.
  Output dresidual{};  ///< It may overlap nothing.
  std::span<const std::int64_t> lengths{};
};

/// One local response normalization: y = x * (bias + alpha / size * Σ x²)^-beta.
struct Lrn {
  Shape shape{};
  DType dtype = DType::f32;
  Layout layout = Layout::nchw;
  Index size = 0;
  double alpha = 1e-4;
  double beta = 0.75;
  double bias = 1;
  Convention convention = Convention::onnx;
  Region region = Region::across;
};

/// y may be x itself.
struct LrnForward {
  Input x{};
  Output y{};
};

/// dx may be x or dy itself.
struct LrnBackward {
  Input x{};
  Input dy{};
  Output dx{};
};

/// One `lp_normalize`: y = x / max(its p-norm along `axis`, eps).
struct LpNorm {
  Shape shape{};
  DType dtype = DType::f32;
  double p = 2;
  int axis = 1;
  double eps = 1e-12;
};

/// The same buffers as LRN's.
using LpForward = LrnForward;
using LpBackward = LrnBackward;

/// The bytes of scratch, at any alignment, that a pass needs on up to `threads`; 0 if the
/// description is not valid.
std::size_t forward_scratch(const Norm& norm, int threads = 1) noexcept;
std::size_t backward_scratch(const Norm& norm, int threads = 1) noexcept;
std::size_t forward_scratch(const Lrn& lrn, int threads = 1) noexcept;
std::size_t backward_scratch(const Lrn& lrn, int threads = 1) noexcept;

/// The passes themselves.
Status forward(const Norm& norm, const NormForward& buffers, std::span<std::byte> scratch,
               const Threads& threads = {}) noexcept;
Status backward(const Norm& norm, const NormBackward& buffers, std::span<std::byte> scratch,
                const Threads& threads = {}) noexcept;
Status forward(const Lrn& lrn, const LrnForward& buffers, std::span<std::byte> scratch,
               const Threads& threads = {}) noexcept;
Status backward(const Lrn& lrn, const LrnBackward& buffers, std::span<std::byte> scratch,
                const Threads& threads = {}) noexcept;

/// These need no scratch.
Status forward(const LpNorm& norm, const LpForward& buffers, const Threads& threads = {}) noexcept;
Status backward(const LpNorm& norm, const LpBackward& buffers,
                const Threads& threads = {}) noexcept;

}  // namespace tare::kernels
