#pragma once

#include <tare/dtype.hpp>

namespace tare {

/// For a scope on this thread, `linear`, `matmul`, attention and convolutions cast f32 inputs to
/// bf16, and give bf16. Where bf16 meets f32 in an element-wise op or `concat`, it is widened.
/// Weights, their gradients and the optimizer's state stay f32, since the casts are recorded.
class MixedPrecision {
 public:
  /// `DType::f32` turns it off inside an outer scope. Throws for any other than those two.
  explicit MixedPrecision(DType dtype = DType::bf16);
  MixedPrecision(const MixedPrecision&) = delete;
  MixedPrecision& operator=(const MixedPrecision&) = delete;
  ~MixedPrecision();

 private:
  bool was_on_;
};

}  // namespace tare
