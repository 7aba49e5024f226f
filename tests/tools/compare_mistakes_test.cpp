// What `tare compare` says of kernels with one planted mistake, on the inputs of `tare sample`.
#include "support/testing.hpp"
#include "tools/compare.hpp"
#include "tools/planted_kernels.hpp"
#include "tools/samples.hpp"

namespace {

constexpr const char* no_cause = "none of the usual causes";

struct PlantedMistake {
  const char* op;
  const char* mistake;
  const char* cause;                   // a part of the right explanation
  std::vector<std::string> options{};  // attributes, and what `--with` takes
  const char* sample = "ordinary";
  DType dtype = DType::f32;
};

const std::vector<PlantedMistake>& planted_mistakes() {
  static const std::vector<PlantedMistake> all{
      // The scale and the shift.
      {"rms_norm", "no offset", "offset is forgotten", {"gamma_offset=1"}},
      {"group_norm", "no offset", "offset is forgotten", {"gamma_offset=1", "activation=silu"}},
      {"add_rms_norm", "no offset in dx", "backward pass, the offset is", {"gamma_offset=1"}},
      {"layer_norm", "1 + gamma", "scales by 1 + gamma"},
      {"rms_norm",
       "offset added in bf16",
       "rounded to bf16",
       {"gamma_offset=1"},
       "ordinary",
       DType::bf16},
      {"layer_norm", "no gamma in y", "gamma is forgotten"},
      {"rms_norm", "no gamma in dx", "backward pass, gamma is forgotten"},
      {"batch_norm", "no gamma in dx", "backward pass, gamma is forgotten", {"activation=relu"}},
      {"layer_norm", "gamma after the means", "gamma multiplies dx after"},
      {"instance_norm", "no beta", "beta is forgotten"},
      {"group_norm", "gamma by group", "indexed by the group"},
      {"layer_norm", "gamma of sample 0", "sample 0", {"per_sample_gamma"}},
      {"rms_norm", "gamma of sample row % N", no_cause, {"per_sample_gamma"}},
      {"layer_norm", "dgamma summed over the batch", "over the batch", {"per_sample_gamma"}},
      // Residuals.
      {"add_rms_norm", "dsum ignored", "dsum is ignored"},
      {"add_layer_norm", "dsum not in dresidual", "not to dresidual"},
      {"add_layer_norm", "dsum added to dy", "dsum is added to dy"},
      {"add_rms_norm", "norm of x", "x in place of the sum"},
      {"add_layer_norm", "backward reads x, not the sum", "backward pass, the norm reads x"},
      {"add_layer_norm", "sum not rounded", "sum is not rounded", {}, "large_mean", DType::bf16},
      {"batch_norm",
       "residual after the activation",
       "after the activation",
       {"residual", "activation=relu"}},
      {"group_norm", "dresidual is dy", "dresidual is dy", {"residual", "activation=silu"}},
      {"batch_norm",
       "mask without the residual",
       "without the residual",
       {"residual", "activation=relu", "layout=nhwc"}},
      // Lengths.
      {"instance_norm", "lengths ignored", "lengths is ignored", {"lengths"}},
      {"batch_norm", "padding in the statistics", "padding is counted", {"lengths"}},
      {"instance_norm", "zeroed padding in the variance", "counted in the variance", {"lengths"}},
      {"batch_norm", "mean over the padded length", "counted in the mean", {"lengths"}},
      {"group_norm", "divides by the padded length", "padded length", {"lengths"}},
      {"instance_norm", "t <= length", "one position too many", {"lengths", "layout=nhwc"}},
      {"group_norm", "padding of y not zeroed", "y is not 0 in the padding", {"lengths"}},
      {"batch_norm", "padding gets a gradient", "dx is not 0 in the padding", {"lengths"}},
      {"instance_norm", "padding in dgamma", "dgamma and dbeta include the padding", {"lengths"}},
      {"group_norm", "mask by multiplying", "NaN in the padding", {"lengths"}, "nan_padding"},
      // Activations.
      {"layer_norm", "tanh GELU", "tanh approximation", {"activation=gelu"}},
      {"group_norm", "SiLU's derivative is the sigmoid", "product rule", {"activation=silu"}},
      {"instance_norm",
       "no derivative of the activation",
       "activation's derivative is left out",
       {"activation=relu"}},
      // Tails and blocks.
      {"layer_norm", "tail of float4 loads", "leave out the last 3 of 131"},
      {"add_rms_norm", "tail of a warp loop", "leave out the last 3 of 131"},
      {"group_norm", "tail of a warp loop", "leave out the last 23 of 1463"},
      {"batch_norm", "tail of a warp loop", "leave out the last 26 of 154"},
      {"rms_norm", "one block of 64", "leave out the last 67 of 131"},
      {"layer_norm", "tail of the backward sums", "backward pass, the sums leave out the last 3"},
      {"rms_norm", "tail not stored", "last 3 of every 131"},
      {"instance_norm", "grid rounded down", "last 14 of the 5390"},
      {"layer_norm", "last rows not in dgamma", "last 5 of 21 rows"},
      {"layer_norm", "half the warp's lanes", no_cause},
      {"layer_norm", "divides by BLOCK_SIZE", "divided by 256"},
      {"rms_norm", "divides by BLOCK_SIZE", "divided by 256"},
      {"instance_norm", "divides by a multiple of 32", "divided by 96"},
      {"add_rms_norm", "backward divides by BLOCK_SIZE", "backward pass, the sums are divided by"},
      {"layer_norm", "masked lanes in the variance", "125 zeros"},
      {"group_norm", "divides by H * W", "divided by 77"},
      {"group_norm", "groups interleaved", no_cause},
      // Range and precision.
      {"rms_norm", "squares in f16", "overflow f16", {}, "huge", DType::f16},
      {"layer_norm", "sum of squares in f32", "overflow f32", {}, "huge"},
      {"group_norm", "E[x^2] - E[x]^2", "overflow f32", {}, "huge"},
      {"add_layer_norm", "E[x^2] - E[x]^2", "never take E[x^2]", {}, "large_mean"},
      // Formulas.
      {"add_layer_norm", "unbiased", "unbiased variance"},
      {"instance_norm", "unbiased", "unbiased variance", {"lengths"}},
      {"rms_norm", "eps outside", "outside the root", {}, "small_spread"},
      {"add_rms_norm", "eps 1e-6", "eps=1e-06", {}, "small_spread"},
      {"batch_norm", "no eps", "eps=0", {}, "small_spread"},
      {"rms_norm", "no root", "square root is forgotten"},
      {"rms_norm", "subtracts the mean", "mean is subtracted"},
      {"layer_norm", "no mean", "mean is not subtracted"},
      {"batch_norm", "saves the variance", "rstd holds the variance"},
      {"add_layer_norm", "no mean(g)", "lacks mean(g)"},
      {"group_norm", "no projection", "lacks xhat * mean", {"lengths", "residual"}},
      {"rms_norm", "mean(g) in RMS norm", "subtracts mean(g)"},
      {"layer_norm", "projection added", no_cause},
      {"instance_norm", "no rstd in dx", "not multiplied by rstd"},
      {"layer_norm", "dgamma from x", "x in place of xhat"},
      {"batch_norm", "dgamma and dbeta swapped", "swapped"},
      {"rms_norm", "dgamma stored, not added", "only the last row"},
      // Outside the mean and variance norms.
      {"lp_normalize", "tail of a warp loop", "leave out the last 3 of 1027"},
      {"lp_normalize", "no root", "root is forgotten"},
      {"lp_normalize", "no projection", "term of dx is dropped"},
      {"softmax", "tail of a warp loop", "leave out the last 3 of 1027"},
      {"softmax", "tail of the backward sums", "backward pass, the sums leave out the last 3"},
      {"softmax", "masked lanes load 0", "1021 zeros"},
      {"softmax", "no maximum subtracted", "subtract the maximum", {}, "large"},
      {"logsumexp", "no maximum subtracted", "subtract the maximum", {"axes=-1"}, "large"},
      {"logsumexp", "masked lanes load 0", "1021 zeros", {"axes=-1"}},
      {"sum", "tail of a warp loop", "leave out the last 3 of 1027", {"axes=-1"}},
      {"mean", "divides by BLOCK_SIZE", "divided by 2048", {"axes=-1"}},
  };
  return all;
}

Comparison compare_planted(const PlantedMistake& planted, const char* mistake, DType dtype) {
  const Op& op = find_op(planted.op);
  SampleRequest request{.dtype = dtype, .only = planted.sample};
  for (const std::string& option : planted.options)
    (holds(option, "=") ? request.words : request.with).push_back(option);
  const TestInputs samples = make_samples(op, request);
  const Named tensors =
      run_planted(planted.op, samples.cases.at(0).tensors, op.settings(samples.words), mistake);
  return compare_op(op, tensors, samples.words);
}

}  // namespace

TEST_CASE("compare fails each planted mistake, and gives it its own name alone or none") {
  for (const PlantedMistake& planted : planted_mistakes()) {
    const Comparison comparison = compare_planted(planted, planted.mistake, planted.dtype);
    CAPTURE(planted.op, planted.mistake, comparison.explanation);
    CHECK_FALSE(comparison.passes);
    CHECK(holds(comparison.explanation, planted.cause));
    CHECK_FALSE(holds(comparison.explanation, "; or "));
  }
}

TEST_CASE("in 16 bits compare may miss a planted mistake, but gives it no wrong name") {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  Index named = 0;
  for (const PlantedMistake& planted : planted_mistakes()) {
    if (planted.dtype != DType::f32) continue;
    const Comparison comparison = compare_planted(planted, planted.mistake, dtype);
    if (comparison.passes || holds(comparison.explanation, no_cause)) continue;
    CAPTURE(dtype, planted.op, planted.mistake, comparison.explanation);
    CHECK(holds(comparison.explanation, planted.cause));
    ++named;
  }
  CHECK(4 * named >= 3 * std::ssize(planted_mistakes()));
}

TEST_CASE("compare passes those kernels without their mistakes") {
  const DType dtype = GENERATE(DType::f64, DType::f32, DType::f16, DType::bf16);
  for (const PlantedMistake& planted : planted_mistakes()) {
    // They keep the mean in one f64, which is too little for f64 input far from zero.
    if (dtype == DType::f64 && holds(planted.sample, "large_mean")) continue;
    const Comparison comparison = compare_planted(planted, "", dtype);
    CAPTURE(dtype, planted.op, planted.options, planted.sample, comparison.explanation);
    CHECK(comparison.passes);
  }
}
