// Where honest kernels of the ops outside the norms lose more than their results' last digit.
#pragma once

#include "tools/catalogue.hpp"

namespace tare {

/// By output, a magnitude for each element. It is empty for most ops.
struct HonestKernel {
  /// The root of the summed squares of what intermediates in the storage type bring to an output,
  /// such as a y that the backward pass reads.
  Named stored{};
  /// Terms that cancel in the kernel's own arithmetic, which is f32 or wider.
  Named cancelled{};
  /// Those that are easily dropped, and small in a long row.
  Tensors terms_of_dx{};
};

/// The inputs and the right outputs are f64, and not empty.
HonestKernel honest_kernel(const Op& op, const Named& inputs, const Settings& settings,
                           const Named& outputs, DType dtype);

/// The root mean square of the relative error that one rounding to `dtype` makes.
double typical_rounding(DType dtype);

/// The root of the summed squares, with broadcasting.
Tensor root_sum_square(const Tensors& parts);

// For the catalogue's entries.
HonestKernel recurrent_kernel(const KernelCase& c);
HonestKernel softmax_kernel(const KernelCase& c);
HonestKernel log_softmax_kernel(const KernelCase& c);
HonestKernel logsumexp_kernel(const KernelCase& c);
HonestKernel cross_entropy_kernel(const KernelCase& c);
HonestKernel binary_cross_entropy_kernel(const KernelCase& c);
HonestKernel power_kernel(const KernelCase& c);
HonestKernel attention_kernel(const KernelCase& c);
HonestKernel tanh_kernel(const KernelCase& c);
HonestKernel sigmoid_kernel(const KernelCase& c);
HonestKernel expm1_kernel(const KernelCase& c);
HonestKernel one_minus_square_kernel(const KernelCase& c);
HonestKernel smooth_rectifier_kernel(const KernelCase& c);

}  // namespace tare
