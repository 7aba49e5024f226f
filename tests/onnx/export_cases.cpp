#include "export_cases.hpp"

#include <cmath>

namespace {

void add_norms(Cases& cases, Layout layout) {
  cases.add("batch norm",
            BatchNorm{6, {.layout = layout, .eps = 0.1, .activation = Activation::relu()}});
  cases.add("batch norm of rows",
            BatchNorm{6, {.layout = layout, .activation = Activation::relux(0.5), .affine = false}},
            {5, 6});
  cases.add("batch norm by the batch",
            BatchNorm{6, {.layout = layout, .track_running_stats = false}});
  cases.add("instance norm",
            InstanceNorm{6, {.layout = layout, .activation = Activation::leaky_relu(0.2)}},
            {5, 6, 7});
  cases.add(
      "instance norm, tracking",
      InstanceNorm{
          6, {.layout = layout, .activation = Activation::tanh(), .track_running_stats = true}});
  cases.add("group norm",
            GroupNorm{3, 6, {.layout = layout, .eps = 0.01, .activation = Activation::relu6()}});
  cases.add("group norm of rows", GroupNorm{2, 8, {.layout = layout}}, {5, 8});
  cases.add("scale and shift",
            ScaleShift{6, {.layout = layout, .activation = Activation::relu_n1_to_1()}});
  cases.op("norms scaled by sample", [layout](X x) {
    const Tensor style = global_max_pool(x, {.layout = layout});
    return group_norm(x, 2, style, {}, {.layout = layout}) +
           instance_norm(x, scalar(2.F), style, {.layout = layout});
  });
  const auto response = [&](Index size, Convention convention, Region region) {
    return LocalResponseNorm{size, {layout, 0.9, 0.6, 1.5, convention, region}};
  };
  cases.add("lrn", response(3, Convention::onnx, Region::across));
  cases.add("lrn of sequences", response(3, Convention::tensorflow, Region::across), {5, 6, 7});
  cases.add("lrn, even", response(4, Convention::onnx, Region::across));
  cases.add("lrn, even, pytorch", response(4, Convention::pytorch, Region::across));
  cases.add("lrn within", response(3, Convention::tensorflow, Region::within));
}

// With a residual, and then with lengths too, as inputs of the graph. The padding holds NaN.
template <class Norm>
void add_with_inputs(Cases& cases, const std::string& name, const Norm& norm) {
  const auto call = [](const Norm& layer, const Tensors& x) {
    return Tensors{layer(x[0], {.residual = x[1], .lengths = x.size() > 2 ? x[2] : Tensor{}})};
  };
  cases.add(name + ", residual", clone(norm),
            {cases.drawn({5, 6, 7, 8}), cases.drawn({5, 6, 7, 8})}, call);
  const Tensor lengths = tensor({4, 7, 0, 1, 6});
  const Tensor kept =
      change_layout(arange(7) < lengths.reshape({5, 1, 1}), Layout::nchw, cases.layout);
  const auto padded = [&] { return where(kept, cases.drawn({5, 6, 7}) + 3, NAN); };
  cases.add(name + ", lengths", clone(norm), {padded(), padded(), lengths}, call);
}

void add_fused_channel_norms(Cases& cases, Layout layout) {
  add_with_inputs(
      cases, "batch norm",
      BatchNorm{6, {.layout = layout, .activation = Activation::relu(), .gamma_offset = 1}});
  add_with_inputs(
      cases, "batch norm by the batch",
      BatchNorm{
          6, {.layout = layout, .activation = Activation::silu(), .track_running_stats = false}});
  add_with_inputs(cases, "instance norm",
                  InstanceNorm{6, {.layout = layout, .eps = 0.01, .gamma_offset = -0.5}});
  add_with_inputs(
      cases, "instance norm, tracking",
      InstanceNorm{
          6, {.layout = layout, .affine = false, .track_running_stats = true, .gamma_offset = 1}});
  add_with_inputs(
      cases, "group norm",
      GroupNorm{2, 6, {.layout = layout, .activation = Activation::gelu(), .gamma_offset = 1}});
  add_with_inputs(
      cases, "scale and shift",
      ScaleShift{6, {.layout = layout, .activation = Activation::sigmoid(), .gamma_offset = 1}});
  cases.op("norms scaled by sample, lengths",
           [layout](X x) {
             const Tensor style = global_max_pool(x, {.layout = layout});
             const Tensor lengths = argmax(style, 1) + 2;
             return group_norm(x, 3, style, style,
                               {.layout = layout, .gamma_offset = 1, .lengths = lengths}) +
                    instance_norm(x, scalar(2.F), style, {.layout = layout, .lengths = lengths});
           },
           {5, 6, 7});
}

void add_fused_row_norms(Cases& cases) {
  const auto both = [](const auto& norm, const Tensors& x) {
    const auto [y, sum] = norm(x[0], x[1]);
    return Tensors{y, sum};
  };
  const Tensors terms{randn({5, 6, 8}), randn({5, 6, 8})};
  cases.add("add layer norm", LayerNorm{8, {.activation = Activation::gelu()}}, terms, both);
  cases.add("add rms norm", RMSNorm{{6, 8}, {.gamma_offset = 1}}, terms, both);
  cases.add("layer norm, offset",
            LayerNorm{8, {.activation = Activation::silu(), .gamma_offset = 1}});
  cases.add("rms norm, offset without gamma", RMSNorm{8, {.affine = false, .gamma_offset = 1}});
  for (const bool rms : {false, true}) {
    cases.add(rms ? "adaptive rms norm" : "adaptive layer norm",
              AdaptiveLayerNorm{8, 3, {.rms = rms}}, {terms[0], randn({5, 3})},
              [](const auto& norm, const Tensors& x) { return Tensors{norm(x[0], x[1])}; });
  }
  cases.op("row norms that broadcast", [](X x) {
    const auto along = [&](const Axes& axes) { return mean(x, axes, {.keepdim = true}); };
    const auto [y, sum] =
        add_layer_norm(x, sin(x), along({1, 3}), along({0, 2}), {.gamma_offset = 1});
    return y * sum + rms_norm(x, {}, along({2}), {.axis = 2});
  });
  cases.add("lp normalize", LpNormalize{{.p = 1.5, .axis = -2}});
}

void add_windows(Cases& cases, Layout layout) {
  cases.add("conv2d", Conv2d{6,
                             4,
                             {3, 2},
                             {.layout = layout,
                              .stride = {2, 1},
                              .padding = {1, 2},
                              .dilation = {1, 2},
                              .groups = 2}});
  cases.add("conv1d", Conv1d{6, 4, 3, {.layout = layout, .stride = 2, .padding = 1}}, {5, 6, 7});
  cases.add("conv_transpose2d", ConvTranspose2d{6,
                                                4,
                                                3,
                                                {.layout = layout,
                                                 .stride = {2, 3},
                                                 .padding = {1, 0},
                                                 .output_padding = {1, 2},
                                                 .groups = 2}});
  cases.add("conv_transpose1d", ConvTranspose1d{6, 4, 3, {.layout = layout, .stride = 2}},
            {5, 6, 7});
  cases.add("weight norm", WeightNorm{Conv2d{6, 4, 3, {.layout = layout}}});
  cases.add("flatten", Sequential{Flatten{{.layout = layout}}, Dropout{}, Linear{336, 3}});
  cases.op("pooling", [layout](X x) {
    return avg_pool2d(max_pool2d(x, {3, 2}, {layout, 1, {1, 0}}), 3, {layout, 2, 1});
  });
  cases.op("pooling of sequences",
           [layout](X x) {
             return global_avg_pool(avg_pool1d(max_pool1d(x, 2, {layout}), 2, {layout}), {layout});
           },
           {5, 6, 9});
  cases.op("nearest", [layout](X x) {
    return resize(resize(x, {14, 24}, {layout}), {9, 31}, {layout});
  });
  cases.op("bilinear", [layout](X x) {
    return resize(resize(x, {10, 5}, {layout, ResizeMode::bilinear}), 12,
                  {layout, ResizeMode::bilinear, true});
  });
  cases.op("padding", [layout](X x) {
    const Tensor y = pad(max_pool2d(x, 2, {layout}), {1, 2, 0, 1}, {.value = 3});
    return pad(pad(y, {2, 1, 1, 0}, {PadMode::reflect}), {0, 3}, {PadMode::replicate});
  });
}

void add_others(Cases& cases) {
  cases.add("layer norm", LayerNorm{{7, 8}, {.activation = Activation::sigmoid()}});
  cases.add("layer norm, bare", LayerNorm{8, {.affine = false}});
  cases.add("rms norm", RMSNorm{{7, 8}, {.eps = 0.1, .bias = true}});
  cases.add("spectral norm", SpectralNorm{Linear{8, 3}});
  cases.add("attention", MultiheadAttention{8, 2, {.causal = true}}, {5, 6, 8});
  cases.op("grouped attention with a float mask", [](X x) {
    const Tensor key = slice(x, 1, 0, 1);
    return scaled_dot_product_attention(
        x, key, key, {.mask = slice(x, 3, 0, 7), .scale = 0.3, .enable_gqa = true});
  });
  cases.op("masked attention", [](X x) {
    return scaled_dot_product_attention(x, x, x, {.causal = true, .mask = slice(x, 3, 0, 7) > 0});
  });
  cases.op("lp norm", [](X x) { return lp_normalize(x) + lp_normalize(x, {.p = 1, .axis = -1}); });
  cases.op("l3 norm", [](X x) { return lp_normalize(x, {.p = 3}); });
  cases.op("mean and variance", [](X x) { return mean_variance_normalize(x, {.axes = {2, -1}}); });
  cases.op("activations", [](X x) {
    return stack({relu(x), leaky_relu(x, 0.3), gelu(x), silu(x), sigmoid(x), tanh(x), softplus(x),
                  clamp(x, -0.5, INFINITY), softmax(x, 1), log_softmax(x)},
                 1);
  });
  cases.op("functions", [](X x) {
    const Tensor p = abs(x) + 0.5;
    return concat({-x,
                   sqrt(p),
                   rsqrt(p),
                   exp(x),
                   log(p),
                   sin(x),
                   cos(x),
                   erf(x),
                   pow(p, 1.5),
                   pow(p, x),
                   square(x),
                   x / p,
                   x - p,
                   sign(x),
                   floor(x),
                   ceil(x),
                   round(x),
                   minimum(x, 0.2),
                   maximum(x, p - 1),
                   expm1(x * 1e-6) * 1e6,
                   log1p(x * 1e-6) * 1e6,
                   log1p(p)},
                  -1);
  });
  cases.op("logic", [](X x) {
    const Tensor y = round(x);
    return stack({y == 0, y != 1, (x < 0) | (x > 1), (y <= 0) & !(y >= 0)}, 1).to(DType::f32) +
           unsqueeze(where(x > 0, x, 2), 1);
  });
  cases.op("reductions", [](X x) {
    return sum(x, {1, 3}) + mean(x, {1, -1}) * max(x, {3, 1}) + min(x) + variance(x, {1, 3}) +
           logsumexp(x, {1, 3}) + argmax(x, {1, 3}).to(DType::f32);
  });
  cases.op("indices", [](X x) {
    const Tensor least = argmin(x, -1, {.keepdim = true});
    return gather(x, -1, least) * one_hot(squeeze(least, -1), 8) +
           index_select(x, 3, tensor({7, 0, 0, 1, 2, 3, 4, 4}));
  });
  cases.op("moves", [](X x) {
    const Tensors parts = split_with_sizes(permute(x, {0, 3, 1, 2}), {2, 4}, 2);
    return concat({parts[1], slice(parts[0], 2, 1, 9, 2), zeros({x.shape()[0], 8, 1, 7})}, 2) *
           stop_gradient(sum(x, {1, 2, 3}, {.keepdim = true}));
  });
  cases.op("products", [](X x) {
    const Tensor rows = x.reshape({-1, 8});
    return matmul(matmul(x, x, {.transpose_a = true}), matmul(rows, rows, {.transpose_a = true})) /
           500;
  });
  cases.op("pairs of examples",
           [](X x) {
             return matmul(x, x, {.transpose_b = true}) +
                    broadcast_to(sum(x, 1), {x.shape()[0], x.shape()[0]});
           },
           {5, 6});
}

}  // namespace

onnx::SaveResult ExportCase::save(const std::filesystem::path& path) const {
  Tensors traced;
  for (const Tensor& x : examples.empty() ? inputs : examples) traced.push_back(slice(x, 0, 0, 2));
  model->eval();
  onnx::SaveOptions options{.free_axes = free_axes};
  for (const auto& [name, x] : numbered('x', traced)) options.input_names.push_back(name);
  for (const auto& [name, y] : numbered('y', function(traced)))
    options.output_names.push_back(name);
  return onnx::save(*model, function, traced, path, options);
}

std::map<std::string, Tensor> numbered(char letter, const Tensors& tensors) {
  std::map<std::string, Tensor> named;
  for (const Tensor& x : tensors) named.emplace(letter + std::to_string(named.size()), x);
  return named;
}

ExportCase case_of(std::string name, const std::shared_ptr<Layer>& model, const Tensor& x) {
  return {
      std::move(name), model, [model](const Tensors& in) { return Tensors{(*model)(in[0])}; }, {x}};
}

std::vector<ExportCase> export_cases() {
  manual_seed(0);
  Cases cases;
  add_others(cases);
  add_elementwise_cases(cases);
  add_free_axis_cases(cases);
  add_indexing_cases(cases);
  add_recurrent_cases(cases);
  add_science_cases(cases);
  add_transformer_cases(cases);
  add_fused_row_norms(cases);
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    cases.layout = layout;
    cases.suffix = ", " + std::string{name_of(layout)};
    add_norms(cases, layout);
    add_fused_channel_norms(cases, layout);
    add_windows(cases, layout);
    add_volume_cases(cases);
  }
  return cases.all;
}
