// Batch norm over a batch that several processes share: the usual kernels, with a reducer between
// their sums and their last loop.
#include "fused_norm.hpp"
#include "kernels/share.hpp"
#include "kernels/statistics.hpp"
#include "launch.hpp"

namespace tare {
namespace {

using kernels::Stage;

struct Moments {
  explicit Moments(Index channels) : high(channels), low(channels), variance(channels) {}

  Stage stage(Stage::Kind kind, double* d = nullptr, double* d_xhat = nullptr) {
    return {kind, high.data(), low.data(), variance.data(), d, d_xhat};
  }

  kernels::Moments view() {
    return {std::ssize(high), count, high.data(), low.data(), variance.data()};
  }

  double count = 0;
  std::vector<double> high;
  std::vector<double> low;
  std::vector<double> variance;
};

template <class Buffers>
void launch_stage(const FusedNorm& call, const Buffers& buffers, const Stage& stage) {
  if (buffers.x.size == 0) return;
  with_resources(call.op, call.norm.shape, kernels::stage_scratch(call.norm, num_threads()),
                 [&](std::span<std::byte> scratch, const kernels::Threads& threads) {
                   return kernels::run_stage(call.norm, buffers, stage, scratch, threads);
                 });
}

// Turns a share's moments into the batch's. Counts and means give a value near the batch's mean,
// and sums about that value do not cancel, however far it is from 0.
void merge(const FusedNorm& call, Moments& moments) {
  const std::size_t channels = moments.high.size();
  std::vector<double> near(channels + 1);
  kernels::add_rows(moments.high, moments.count, std::span{near}.first(channels));
  near[channels] = moments.count;
  (*call.reducer)(call.op, near);
  const double count = near[channels];
  if (count == 0) return;
  kernels::divide(near, count);

  std::vector<double> sums(2 * channels);
  kernels::to_sums(moments.view(), near.data(), sums.data());
  (*call.reducer)(call.op, sums);
  moments.count = count;
  kernels::from_sums(near.data(), sums.data(), moments.view());
}

// dgamma and dbeta are the share's: they are summed later, with all the other gradients.
Tensors backward_kernel(const FusedNorm& call, Moments moments, const Backward& b) {
  const auto zeros_for = [&](int i) {
    return b.needs(i) ? Array::full(b.input_shape(i), 0, b.input_dtype(i)) : Array{};
  };
  Array dgamma = zeros_for(1);
  Array dbeta = zeros_for(2);
  kernels::NormBackward buffers{.x = input_of(b.input(0).value()),
                                .dy = input_of(b.dy().value()),
                                .gamma = input_of(b.input(1).value()),
                                .beta = input_of(b.input(2).value()),
                                .dgamma = output_of(dgamma),
                                .dbeta = output_of(dbeta)};
  const std::size_t channels = moments.high.size();
  std::vector<double> sums(2 * channels);
  launch_stage(call, buffers, moments.stage(Stage::sum, sums.data(), sums.data() + channels));
  if (!b.needs(0)) return {{}, dgamma, dbeta};

  (*call.reducer)("batch_norm's backward pass", sums);
  kernels::divide(sums, moments.count);
  Array dx = Array::uninitialized(b.input_shape(0), b.input_dtype(0));
  buffers.dx = output_of(dx);
  buffers.dgamma = buffers.dbeta = {};
  launch_stage(call, buffers, moments.stage(Stage::apply, sums.data(), sums.data() + channels));
  return {dx, dgamma, dbeta};
}

// The usual definition would take the share for the whole batch.
Tensor no_definition(const Tensors& /*inputs*/) {
  fail(
      "batch_norm: it has no second derivative while it is synchronized between ranks; set "
      ".sync_batch_norm = false, or use group norm");
}

}  // namespace

Normalized record_synchronized_norm(const FusedNorm& call, const Tensor& x, const Tensor& gamma,
                                    const Tensor& beta, Attributes attributes) {
  const Index channels = call.sets.elements();
  const Index count = x.size() == 0 ? 0 : x.size() / channels;
  Array y = Array::uninitialized(x.shape(), x.dtype());
  const kernels::NormForward buffers{.x = input_of(x.value()),
                                     .gamma = input_of(gamma.value()),
                                     .beta = input_of(beta.value()),
                                     .y = output_of(y)};
  Moments moments{channels};
  moments.count = static_cast<double>(count);
  launch_stage(call, buffers, moments.stage(Stage::sum));
  merge(call, moments);
  launch_stage(call, buffers, moments.stage(Stage::apply));

  Normalized result;
  result.count = static_cast<Index>(moments.count);
  if (result.count > 0) {
    result.variance = {moments.variance, call.sets};
    result.mean = Array::uninitialized(call.sets, DType::f64);
    result.rstd = Array::uninitialized(call.sets, DType::f64);
    kernels::write_mean_and_rstd(moments.view(), call.norm.eps, span_of(result.mean).data(),
                                 span_of(result.rstd).data());
  }
  result.y = record(
      call.op, std::move(y), {x, gamma, beta},
      [call, moments](const Backward& b) { return backward_kernel(call, moments, b); },
      {.attributes = std::move(attributes), .saves = Saves::inputs, .definition = no_definition});
  return result;
}

}  // namespace tare
