// Inputs worth testing a kernel on.
#pragma once

#include "tools/catalogue.hpp"

namespace tare {

struct TestInput {
  std::string name;
  std::string purpose;
  Named tensors;         ///< The op's inputs, and dy.
  bool has_own_shape{};  ///< The others all have the shapes of the first.
};

struct TestInputs {
  std::vector<std::string> words;  ///< The attributes given, and those chosen for the op.
  std::vector<TestInput> cases;
};

struct SampleRequest {
  std::vector<std::string> words{};
  std::optional<Shape> shape{};  ///< Of x. The other inputs follow from it.
  DType dtype = DType::f32;
  std::uint64_t seed = 0;
  bool ordinary_only = false;         ///< And without a shape, small enough to read in a trace.
  std::vector<std::string> with{};    ///< Of a norm: residual, lengths or per_sample_gamma.
  std::optional<std::string> only{};  ///< The one case to make.
};

/// The ordinary case comes first. Throws if the op refuses the shape or the attributes, or
/// does not have what is asked for.
TestInputs make_samples(const Op& op, const SampleRequest& request);

/// C source with the cases of the common shape, their expected outputs and tolerances.
std::string c_header(const Op& op, const TestInputs& samples, DType dtype);

}  // namespace tare
