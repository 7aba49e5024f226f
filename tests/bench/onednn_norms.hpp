// oneDNN's own norms, with their primitives and buffers made beforehand.
#pragma once

#include <dnnl.hpp>
#include <optional>
#include <tare/tare.hpp>

#include "tools/bench.hpp"

namespace onednn {

using dnnl::memory;
using Arguments = std::unordered_map<int, memory>;

inline const dnnl::engine& engine() {
  static const dnnl::engine cpu{dnnl::engine::kind::cpu, 0};
  return cpu;
}

struct Pair {
  dnnl::primitive forward;
  dnnl::primitive backward;
  memory::desc workspace;
};

// Version 3 has no `desc` step, and takes the descriptions of the results too.
template <class Forward, class Backward, class First, class Second, class... Settings>
Pair make_pair(const First& first, const Second& second, const memory::desc& x,
               const Settings&... settings) {
  const auto forward = [&](auto... kind) -> typename Forward::primitive_desc {
#if DNNL_VERSION_MAJOR < 3
    return {typename Forward::desc{kind..., x, settings...}, engine()};
#else
    return {engine(), kind..., x, x, settings...};
#endif
  };
  const auto hint = std::apply(forward, first);
  const auto backward = [&](auto... kind) -> typename Backward::primitive_desc {
#if DNNL_VERSION_MAJOR < 3
    return {typename Backward::desc{kind..., x, x, settings...}, engine(), hint};
#else
    return {engine(), kind..., x, x, x, settings..., hint};
#endif
  };
  return {Forward{hint}, Backward{std::apply(backward, second)}, hint.workspace_desc()};
}

inline std::optional<Pair> primitives(const std::string& op, const memory::desc& x) try {
  constexpr auto training = dnnl::prop_kind::forward_training;
  const std::tuple backward{dnnl::prop_kind::backward};
  const auto flags = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
  constexpr auto across = dnnl::algorithm::lrn_across_channels;
  if (op == "batch_norm")
    return make_pair<dnnl::batch_normalization_forward, dnnl::batch_normalization_backward>(
        std::tuple{training}, backward, x, 1e-5F, flags);
  if (op == "layer_norm")
    return make_pair<dnnl::layer_normalization_forward, dnnl::layer_normalization_backward>(
        std::tuple{training}, backward, x, 1e-5F, flags);
  if (op == "lrn")
    return make_pair<dnnl::lrn_forward, dnnl::lrn_backward>(
        std::tuple{training, across}, std::tuple{across}, x, memory::dim{5}, 1.F, 0.75F, 1.F);
  return std::nullopt;
} catch (const dnnl::error& error) {
  if (error.status != dnnl_unimplemented) throw;
  return std::nullopt;
}

// Nothing if oneDNN lacks the op, or the dtype on this CPU.
inline tare::bench::Work passes(const tare::bench::NormInputs& in) {
  using namespace tare;
  using Tag = memory::format_tag;
  const Shape& shape = in.of.shape;
  const memory::desc image{
      {shape.begin(), shape.end()},
      in.of.dtype == DType::bf16 ? memory::data_type::bf16 : memory::data_type::f32,
      shape.rank() == 2              ? Tag::nc
      : in.of.layout == Layout::nhwc ? Tag::nhwc
                                     : Tag::nchw};
  const std::optional<Pair> pair = primitives(in.of.op, image);
  if (!pair) return {};

  Tensors kept;
  const auto over = [&](const Tensor& x) {
    const memory::desc vector{{x.size()}, memory::data_type::f32, Tag::a};
    return memory{x.rank() > 1 ? image : vector, engine(),
                  const_cast<void*>(kept.emplace_back(x).value().data())};
  };
  const Shape sets{shape[in.of.op == "layer_norm" ? 0 : 1]};
  const auto parameter = [&](const Tensor& given) {  // LRN has none
    return over(given.defined() ? given.to(DType::f32) : zeros({1}));
  };
  const Arguments arguments{{DNNL_ARG_DST, over(zeros(in.x.shape(), in.x.dtype()))},
                            {DNNL_ARG_DIFF_SRC, over(zeros(in.x.shape(), in.x.dtype()))},
                            {DNNL_ARG_DIFF_SCALE, over(zeros({shape[1]}))},
                            {DNNL_ARG_DIFF_SHIFT, over(zeros({shape[1]}))},
                            {DNNL_ARG_SRC, over(in.x)},
                            {DNNL_ARG_DIFF_DST, over(in.dy)},
                            {DNNL_ARG_SCALE, parameter(in.gamma)},
                            {DNNL_ARG_SHIFT, parameter(in.beta)},
                            {DNNL_ARG_MEAN, over(zeros(sets))},
                            {DNNL_ARG_VARIANCE, over(zeros(sets))},
                            {DNNL_ARG_WORKSPACE, memory{pair->workspace, engine()}}};
  return [=, count = in.of.op == "lrn" ? 2 : 3, stream = dnnl::stream{engine()}]() mutable {
    pair->forward.execute(stream, arguments);
    pair->backward.execute(stream, arguments);
    stream.wait();
    return Tensors{kept.begin(), kept.begin() + count};
  };
}

}  // namespace onednn
