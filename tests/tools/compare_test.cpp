// Each wrong kernel here is written in ordinary ops, as somebody might have written it.
#include "tools/compare.hpp"

#include <bit>
#include <cmath>

#include "tools/command.hpp"
#include "tools/samples.hpp"

namespace {

using Words = std::vector<std::string>;
using T = const Tensor&;

Named ordinary(const char* op, const Words& words = {}, std::optional<Shape> shape = {},
               DType dtype = DType::f32) {
  return make_samples(find_op(op),
                      {.words = words, .shape = shape, .dtype = dtype, .ordinary_only = true})
      .cases[0]
      .tensors;
}

Named with_outputs(const char* op, Named tensors, const Words& words = {}) {
  tensors.merge(evaluate_op(find_op(op), tensors, find_op(op).settings(words)));
  return tensors;
}

// y and dx of a norm over the last axis, given xhat as a function of x.
Named rows_kernel(Named tensors, const std::function<Tensor(T)>& xhat) {
  Tape tape;
  const Tensor x = tape.watch(tensors("x"));
  tensors["y"] = xhat(x) * tensors("gamma") + tensors("beta");
  tensors["dx"] = tape.gradient(tensors("y"), x, tensors("dy"));
  return tensors;
}

Tensor row_mean(T x) { return mean(x, -1, {.keepdim = true}); }
Tensor centred(T x) { return x - row_mean(x); }

void check_cause(const char* op, const Named& tensors, const Words& words, const std::string& cause,
                 const Changes& changes = {}) {
  const Comparison comparison = compare_op(find_op(op), tensors, words);
  CAPTURE(op, cause, comparison.explanation);
  CHECK_FALSE(comparison.passes);
  CHECK(holds(comparison.explanation, cause));
  CHECK(comparison.matches_with == changes);
}

// x, and a dy with no mean, under which the means in dx are at their smallest.
Named rows_of(const Shape& shape, DType dtype) {
  Dice dice{1};
  return {{"x", dice.normal(shape, dtype)}, {"dy", dice.normal(shape, dtype)}};
}

// The inputs, with one output that was computed in f64 and rounded once.
Named with_rounded(Named tensors, const char* name, T value) {
  tensors[name] = value.to(tensors("x").dtype());
  return tensors;
}

void check_passes(const char* op, const Named& tensors, const Words& words = {}) {
  const Comparison comparison = compare_op(find_op(op), tensors, words);
  CAPTURE(op, comparison.explanation);
  CHECK(comparison.passes);
}

Tensor cut_to_bf16(T x) {
  std::vector<float> values = x.to_vector<float>();
  for (float& v : values) v = std::bit_cast<float>(std::bit_cast<std::uint32_t>(v) & 0xffff0000U);
  return tensor(values, x.shape());
}

}  // namespace

TEST_CASE("tare's own kernels pass compare on every sample of every op and dtype") {
  for (const Op& op : catalogue()) {
    for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16}) {
      const TestInputs samples = make_samples(op, {.dtype = dtype});
      for (const TestInput& sample : samples.cases) {
        if (sample.has_own_shape && dtype != DType::f32) continue;
        const Comparison comparison = compare_op(
            op, with_outputs(op.name.data(), sample.tensors, samples.words), samples.words);
        CAPTURE(op.name, dtype, sample.name, comparison.explanation);
        CHECK(comparison.passes);
      }
    }
  }
}

TEST_CASE("compare finds the attributes that a kernel really has") {
  const auto check = [](const char* op, const Words& claimed, const Words& real,
                        const std::string& cause, const Changes& changes,
                        std::optional<Shape> shape = {}) {
    check_cause(op, with_outputs(op, ordinary(op, real, shape), real), claimed, cause, changes);
  };
  check("instance_norm", {}, {"layout=nhwc"}, "other layout", {{"layout", "nhwc"}},
        Shape{2, 4, 4, 4});
  check("batch_norm", {}, {"layout=nhwc"}, "other layout", {{"layout", "nhwc"}});
  check("layer_norm", {}, {"eps=1e-3"}, "another eps", {{"eps", "0.001"}});
  check("group_norm", {"groups=2"}, {"groups=2", "eps=0.0025"}, "another eps", {{"eps", "0.0025"}});
  check("batch_norm", {}, {"convention=onnx"}, "momentum convention", {{"convention", "onnx"}});
  check("batch_norm", {"momentum=0.9"}, {"convention=onnx"}, "momentum convention",
        {{"convention", "onnx"}});
  check("batch_norm", {}, {"momentum=0.9"}, "another momentum", {{"momentum", "0.9"}});
  check("batch_norm", {}, {"convention=onnx", "momentum=0.99", "eps=1e-3"}, "another eps",
        {{"convention", "onnx"}, {"momentum", "0.99"}, {"eps", "0.001"}});
  check("lrn", {"size=4", "alpha=1"}, {"size=4", "alpha=1", "convention=pytorch"}, "LRN convention",
        {{"convention", "pytorch"}});
  check("lrn", {"size=5"}, {"size=5", "convention=tensorflow"}, "LRN convention",
        {{"convention", "tensorflow"}});
}

TEST_CASE("compare sees bytes that lie in the other layout than their shape says") {
  Named tensors = with_outputs("group_norm", ordinary("group_norm"), {"groups=2"});
  const auto relay = [&](const char* name) {
    tensors[name] =
        change_layout(tensors(name), Layout::nchw, Layout::nhwc).reshape(tensors(name).shape());
  };
  relay("y");
  relay("dx");
  check_cause("group_norm", tensors, {"groups=2"}, "writes the other layout");
  relay("x");
  relay("dy");
  check_cause("group_norm", tensors, {"groups=2"}, "read as shape [2, 3, 5, 6] with layout=nhwc");
}

TEST_CASE("compare names a wrong formula") {
  Named small = ordinary("layer_norm");
  small["x"] /= 100;
  check_cause(
      "layer_norm",
      rows_kernel(small,
                  [](T x) { return centred(x) / (sqrt(row_mean(square(centred(x)))) + 1e-5); }),
      {}, "eps is outside the root");

  const Named inputs = ordinary("layer_norm");
  const auto rstd = [](T x) { return rsqrt(row_mean(square(centred(x))) + 1e-5); };
  check_cause(
      "layer_norm",
      rows_kernel(inputs,
                  [](T x) { return centred(x) / sqrt(variance(x, -1, {.keepdim = true}) + 1e-5); }),
      {}, "unbiased variance");
  check_cause("layer_norm",
              rows_kernel(inputs, [&](T x) { return (x - stop_gradient(row_mean(x))) * rstd(x); }),
              {}, "lacks mean(g)");
  check_cause("layer_norm",
              rows_kernel(inputs, [&](T x) { return centred(x) * stop_gradient(rstd(x)); }), {},
              "lacks xhat * mean(g * xhat)");
  check_cause(
      "layer_norm",
      rows_kernel(inputs,
                  [&](T x) { return (x - stop_gradient(row_mean(x))) * stop_gradient(rstd(x)); }),
      {}, "lacks both");

  Named local = with_outputs("lrn", ordinary("lrn"), {"size=5", "alpha=1"});
  const Tensor power = local("y") / local("x");
  local["dx"] = local("dy") * power;
  check_cause("lrn", local, {"size=5", "alpha=1"}, "neighbour terms are left out");
  local["dx"] *= 1 - 0.3 * square(local("x")) * pow(power, 4.0 / 3);
  check_cause("lrn", local, {"size=5", "alpha=1"}, "only that channel's own");
}

TEST_CASE("compare tells how precision was lost") {
  Named far = ordinary("layer_norm");
  for (const double offset : {100.0, 1e4}) {
    far["x"] += offset;
    const auto one_pass = [](T x) {
      return centred(x) * rsqrt(row_mean(x * x) - square(row_mean(x)) + 1e-5);
    };
    check_cause("layer_norm", rows_kernel(far, one_pass), {}, "never take E[x^2] - E[x]^2");
  }
  const Named two_pass =
      rows_kernel(far, [](T x) { return centred(x) * rsqrt(row_mean(square(centred(x))) + 1e-5); });
  check_cause("layer_norm", two_pass, {}, "the mean is rounded");
  CHECK_FALSE(holds(compare_op(find_op("layer_norm"), two_pass, {}).explanation, "E[x^2]"));

  const auto plain_mean = [](T x) {
    std::vector<float> totals(2);
    for (Index i = 0; i < x.size(); ++i) totals[i / x.shape()[1]] += x.span<float>()[i];
    return tensor(totals, {2, 1}) / static_cast<double>(x.shape()[1]);
  };
  Named wide = ordinary("layer_norm", {}, Shape{2, 1 << 19});
  wide.erase("dy");
  const Tensor deviation = wide("x") - plain_mean(wide("x"));
  wide["y"] =
      deviation * rsqrt(plain_mean(square(deviation)) + 1e-5) * wide("gamma") + wide("beta");
  check_cause("layer_norm", wide, {}, "long f32 sums");

  Named rows = rows_of({2000, 4}, DType::bf16);
  rows["beta"] = zeros({4});
  rows["dbeta"] = zeros({1, 4}, DType::bf16);
  for (const Tensor& row : split(rows("dy"), 1)) rows["dbeta"] += row;
  check_cause("layer_norm", rows, {}, "summing dgamma or dbeta in bf16");

  Named narrow = ordinary("rms_norm", {}, {}, DType::bf16);
  narrow["y"] = cut_to_bf16(rms_norm(narrow("x").to(DType::f32), narrow("gamma"))).to(DType::bf16);
  check_cause("rms_norm", narrow, {}, "truncating bf16");
  Named single = ordinary("rms_norm");
  single["y"] = rms_norm(cut_to_bf16(single("x")), single("gamma"));
  check_cause("rms_norm", single, {}, "cuts its inputs");
  single["y"] = rms_norm(single("x"), single("gamma")).to(DType::bf16).to(DType::f32);
  check_cause("rms_norm", single, {}, "--dtype bf16");
}

TEST_CASE("compare says so when no cause fits, and names the worst element") {
  for (const double offset : {0.0, 1e4}) {
    for (const double wrong : {7.0, std::nan("")}) {
      Named inputs = ordinary("instance_norm");
      inputs["x"] += offset;
      Named tensors = with_outputs("instance_norm", inputs);
      tensors["dx"] = where(arange(210).reshape({2, 7, 3, 5}) == 123, wrong, tensors("dx"));
      check_cause("instance_norm", tensors, {}, "none of the usual causes fits");
      check_cause("instance_norm", tensors, {}, "dx[1, 1, 0, 3]");
    }
  }
}

TEST_CASE("tare compare reads npz, safetensors and raw dumps, and its status is the verdict") {
  const Folder folder;
  REQUIRE(tare_in(folder, "sample layer_norm --shape 3,2,4 --set axis=1 -o s").status == 0);
  check_bad_input(tare_in(folder, "sample layer_norm -o s"), "--overwrite");
  check_bad_input(tare_in(folder, "compare layer_norm s/ordinary.safetensors --set axis=1"),
                  "no output");
  REQUIRE(tare_in(folder,
                  "eval layer_norm s/ordinary.npz -o out.safetensors --set axis=1 --set eps=0.1")
              .status == 0);
  auto arrays = read_npz(folder / "s/ordinary.npz");
  arrays.merge(read_safetensors(folder / "out.safetensors").arrays);
  write_npz(arrays, folder / "all.npz");
  write_safetensors({arrays}, folder / "all.safetensors");
  std::string raw = "--shape 3x2x4 --dtype f32 --dtype mean=f64 --dtype rstd=f64";
  for (const auto& [name, array] : arrays) {
    folder.write(name, {static_cast<const char*>(array.data()), array.bytes()});
    raw.append(" --raw ").append(name).append("=").append(name);
  }
  for (const std::string& source : {std::string{"all.npz"}, std::string{"all.safetensors"}, raw}) {
    const std::string command = "compare layer_norm --json --set axis=1 " + source;
    CHECK(tare_in(folder, command + " --set eps=0.1").status == 0);
    CHECK(tare_in(folder, command + " --tolerance 0.5").status == 0);
    const Result run = tare_in(folder, command);
    CHECK(run.status == 1);
    const json line = run.lines().at(0);
    CHECK(line["verdict"] == "fail");
    CHECK(line["outputs"]["y"]["error"] > line["outputs"]["y"]["tolerance"]);
    CHECK(line["matches_with"] == json{{"eps", "0.1"}});
  }
  check_bad_input(tare_in(folder, "compare relu --raw x=x --raw y=y --shape 5,5 --dtype f32"),
                  "96 bytes");
  check_bad_input(tare_in(folder, "compare layer_norm all.npz --dtype bf16"),
                  "values that bf16 does not");
}

TEST_CASE("a kernel in C passes the header that tare sample writes, and fails it with a mistake") {
  const Folder folder;
  REQUIRE(tare_in(folder, "sample rms_norm --shape 2,3,37 -o cases.h").status == 0);
  folder.write("main.c", R"(#include "cases.h"
int main(int argc, char **argv) {
  const int shape[] = RMS_NORM_X_SHAPE, m = shape[2];
  for (int c = 0; c < RMS_NORM_SAMPLE_COUNT; ++c) {
    const rms_norm_sample *s = &rms_norm_samples[c];
    for (int i = 0; i < RMS_NORM_X_COUNT; ++i) {
      double total = 0;
      for (int j = i / m * m; j < i / m * m + m; ++j) total += (double)s->x[j] * s->x[j];
      const float y = s->x[i] / sqrt(total / m + argc * RMS_NORM_EPS) * s->gamma[i % m];
      if (!(fabs(y - s->y[i]) <= s->y_tolerance[i])) return argv != 0;
    }
  }
  return 0;
})");
  const std::string here = "cd '" + folder.path.string() + "' && ";
  REQUIRE(std::system(
              (here + TARE_COMPILER " -x c -std=c99 -Wall -Werror main.c -lm -o main").c_str()) ==
          0);
  CHECK(std::system((here + "./main").c_str()) == 0);
  CHECK(std::system((here + "./main with-twice-the-eps").c_str()) != 0);
}

TEST_CASE("compare does not blame precision for what is simply wrong") {
  Named far = ordinary("layer_norm");
  far["x"] += 1e4;
  const Named right = with_outputs("layer_norm", far);
  for (const auto& [dx, cause] :
       {std::pair{right("dx") * 0, "dx is all zero"},
        {-right("dx"), "wrong sign"},
        {right("dx") * 0.9, "0.9 times"},
        {Dice{1}.normal(far("x").shape(), DType::f32), "none of the usual"}}) {
    far["dx"] = dx;
    check_cause("layer_norm", far, {}, cause);
  }
  check_cause("layer_norm", {{"x", far("x")}, {"y", far("x") * 0}}, {}, "y is all zero");
}

TEST_CASE("compare finds two causes at once, and some outside the norms") {
  Named small = ordinary("layer_norm");
  small["x"] /= 200;
  const auto by_std = [](T x) {
    return centred(x) / (sqrt(variance(x, -1, {.keepdim = true})) + 1e-6);
  };
  check_cause("layer_norm", rows_kernel(small, by_std), {},
              "eps is outside the root; and its eps is about 1e-06");

  const Tensor x = full({2'000'000}, 0.1);
  float total = 0;
  for (const float term : x.span<float>()) total += term;
  check_cause("sum", {{"x", x}, {"y", scalar(total)}}, {}, "long f32 sums");
  check_cause("variance", {{"x", tensor({1.F, 3.F})}, {"y", scalar(1.F)}}, {}, "biased",
              {{"correction", "0"}});
}

TEST_CASE("compare finds a term that is dropped from a long row, however small it is there") {
  const DType dtype = GENERATE(DType::f32, DType::f16, DType::bf16);
  const Index width = GENERATE(768, 32771);
  CAPTURE(dtype, width);
  const Named in = rows_of({2, width}, dtype);
  const Tensor x = in("x").to(DType::f64);
  const Tensor dy = in("dy").to(DType::f64);

  const Tensor rstd = rsqrt(row_mean(square(centred(x))) + 1e-5);
  const Tensor xhat = centred(x) * rstd;
  const Tensor projection = xhat * row_mean(dy * xhat);
  check_passes("layer_norm", with_rounded(in, "dx", rstd * (centred(dy) - projection)));
  check_cause("layer_norm", with_rounded(in, "dx", rstd * centred(dy)), {}, "lacks xhat * mean");
  check_cause("layer_norm", with_rounded(in, "dx", rstd * (dy - projection)), {}, "lacks mean(g)");

  const Tensor y = softmax(x).to(dtype).to(DType::f64);  // as a backward kernel reads it
  const Tensor dx = y * (dy - sum(y * dy, -1, {.keepdim = true}));
  check_passes("softmax", with_rounded(in, "dx", dx));
  check_cause("softmax", with_rounded(in, "dx", 0 * dx), {}, "dx is all zero");
  CHECK_FALSE(compare_op(find_op("softmax"), with_rounded(in, "dx", y * dy), {}).passes);
  const Tensor without_tail = where(arange(width) < static_cast<double>(width - 3), dx, 0);
  check_cause("softmax", with_rounded(in, "dx", without_tail), {}, "the last 3 of every");
}

TEST_CASE("compare judges the whole of a 16-bit output, whose elements are each within tolerance") {
  const Named in = rows_of({64, 131}, DType::bf16);
  const Tensor x = in("x").to(DType::f64);
  const Named scaled = with_rounded(in, "y", 1.01 * layer_norm(x));
  const JudgedOutput y = compare_op(find_op("layer_norm"), scaled, {}).outputs.at(0);
  CHECK(y.wrong == 0);
  CHECK(y.measure == Measure::rms);
  CHECK(y.error > y.tolerance);
  CHECK(compare_op(find_op("layer_norm"), scaled, {}, 0.016).passes);

  const Tensor unbiased = centred(x) * rsqrt(variance(x, -1, {.keepdim = true}) + 1e-5);
  check_cause("layer_norm", with_rounded(in, "y", unbiased), {}, "unbiased variance");

  Named tall = rows_of({2051, 24}, DType::bf16);
  tall["beta"] = zeros({24});
  const Tensor most = sum(slice(tall("dy").to(DType::f64), 0, 0, 2048), 0);
  check_cause("layer_norm", with_rounded(tall, "dbeta", most), {}, "the last 3 of 2051 rows");
}

TEST_CASE("compare passes attention that stores its weights in 16 bits, and no dropped term") {
  const char* op = "scaled_dot_product_attention";
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  const auto stored = [&](T x) { return x.to(dtype).to(DType::f64); };
  Dice dice{2};
  const auto draw = [&](double scale) { return stored(scale * dice.normal({131, 64})); };
  const Tensor q = draw(2), k = draw(2), v = draw(1), dy = draw(1);
  const Tensor p = softmax(
      where(arange(131) <= unsqueeze(arange(131), 1), matmul(q, transpose(k)) / 8, -INFINITY));
  const Tensor y = stored(matmul(stored(p), v));
  for (const bool drops_term : {false, true}) {
    const Tensor total = sum(dy * y, -1, {.keepdim = true}) * (drops_term ? 0 : 1);
    const Tensor ds = stored(p * (matmul(dy, transpose(v)) - total));
    Named tensors{{"x", q},
                  {"key", k},
                  {"value", v},
                  {"dy", dy},
                  {"y", y},
                  {"dx", matmul(ds, k) / 8},
                  {"dkey", matmul(transpose(ds), q) / 8},
                  {"dvalue", matmul(transpose(stored(p)), dy)}};
    for (auto& [name, value] : tensors) value = value.to(dtype);
    const Comparison comparison = compare_op(find_op(op), tensors, {"causal=true"});
    CAPTURE(dtype, comparison.explanation);
    CHECK(comparison.passes == !drops_term);
  }
}

TEST_CASE("no op's tolerance in bf16 comes near the size of its outputs") {
  for (const Op& op : catalogue()) {
    const Shape shape = usual_shape(op, op.settings({}));
    const TestInputs samples =
        make_samples(op, {.shape = shape, .dtype = DType::bf16, .ordinary_only = true});
    const Named inputs = samples.cases[0].tensors;
    const Expected expected = expect(op, inputs, op.settings(samples.words), DType::bf16, 0.016);
    for (const char* name : {"y", "dx"}) {
      const Tensor right = expected.values(name);
      const Tensor allowed = expected.size(name, DType::bf16) * honest_share(DType::bf16);
      CAPTURE(op.name, name);
      CHECK(sum(allowed).item() < 0.25 * sum(abs(right)).item());
    }
  }
}

TEST_CASE("every op's samples take a shape, and by default are large and end in a tail") {
  for (const Op& op : catalogue()) {
    CAPTURE(op.name);
    Shape shape = usual_shape(op, op.settings({}));
    CHECK(shape.elements() > 256);
    CHECK(shape.elements() % 64 != 0);
    if (shape.rank() > 1 && shape[-2] == shape[-1]) shape[-2] = 10;  // a matrix stays square
    shape[-1] = 10;
    const TestInputs samples = make_samples(op, {.shape = shape});
    for (const TestInput& sample : samples.cases) CHECK(sample.tensors("x").shape() == shape);
  }
  const Named conv =
      make_samples(find_op("conv2d"), {.words = {"layout=nhwc", "groups=4"}}).cases[0].tensors;
  CHECK(conv("x").shape() == Shape{2, 7, 19, 20});
  CHECK(conv("weight").shape() == Shape{20, 5, 3, 3});
  CHECK_REFUSED(make_samples(find_op("conv2d"), {.shape = Shape{5}}), "conv2d");
}

TEST_CASE("at a corner compare takes the derivative on either side, and nothing far from them") {
  for (const DType dtype : {DType::f64, DType::f32, DType::bf16}) {
    for (const double at_corner : {0.0, 1.0, 5.0}) {
      const Named tensors{{"x", tensor({0.5, 1.0, 2.0}).to(dtype)},
                          {"dy", ones({3}, dtype)},
                          {"dx", tensor({1.0, at_corner, 0.0}).to(dtype)}};
      CAPTURE(dtype, at_corner);
      CHECK(compare_op(find_op("clamp"), tensors, {"high=1"}).passes == (at_corner <= 1));
    }
  }
}

TEST_CASE("where the right value is not finite, compare takes that value and no other") {
  const DType dtype = GENERATE(DType::f32, DType::f16, DType::bf16);
  const double inf = INFINITY;
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  const auto check = [&](const char* op, const char* name, double x, double right) {
    const Named in{{"x", tensor({1.0, x}).to(dtype)}, {"dy", ones({2}, dtype)}};
    const Tensor own = with_outputs(op, in)(name);
    for (const double got : {inf, -inf, std::nan(""), 0.0}) {
      const Named tensors = with_rounded(in, name, where(arange(2) == 1, got, own));
      CAPTURE(op, name, dtype, x, got);
      CHECK(compare_op(find_op(op), tensors, {}).passes == same(got, right));
    }
  };
  check("log", "y", 0, -inf);
  check("log", "dx", 0, inf);
  check("log", "y", -1, std::nan(""));
  check("exp", "y", 100, inf);  // finite in f64
  check("exp", "dx", 100, inf);
  check("exp", "y", 1000, inf);
  check("log_softmax", "y", -inf, -inf);
  check("relu", "y", inf, inf);

  // A gradient that is formed from an overflowed y keeps the sign of dy.
  const Named in{{"x", full({2}, 89, dtype)}, {"dy", tensor({-1e-3, 0.0}).to(dtype)}};
  check_passes("exp", with_rounded(in, "dx", tensor({-inf, std::nan("")})));
  CHECK_FALSE(compare_op(find_op("exp"), with_rounded(in, "dx", tensor({inf, 0.0})), {}).passes);
}

TEST_CASE("on a bf16 sample, a sum that leaves out its last term fails") {
  const auto seed = GENERATE(range<std::uint64_t>(0, 3));
  const Index width = seed == 1 ? 4099 : 1027;
  const Tensor is_kept = arange(width) < static_cast<double>(width - 1);
  const auto total = [&](T x) { return sum(where(is_kept, x, 0), -1, {.keepdim = true}); };
  const auto average = [&](T x) { return total(x) / static_cast<double>(width); };
  const auto all_but_last = [](T x) { return slice(x.reshape({-1}), 0, 0, -1); };
  const auto check = [&](const char* op, const char* name, const auto& kernel, bool tall = false) {
    const SampleRequest request{.shape = tall ? Shape{width, 3} : Shape{3, width},
                                .dtype = DType::bf16,
                                .seed = seed,
                                .ordinary_only = true};
    const TestInputs samples = make_samples(find_op(op), request);
    const Named in = samples.cases[0].tensors;
    Named wide = in;
    for (auto& [input, x] : wide) x = is_floating(x.dtype()) ? x.to(DType::f64) : x;
    const Named tensors = with_rounded(in, name, kernel(wide("x"), wide));
    CAPTURE(op, name, seed, width);
    CHECK_FALSE(compare_op(find_op(op), tensors, samples.words).passes);
  };
  using In = const Named&;
  check("softmax", "y", [&](T x, In) { return exp(x) / total(exp(x)); });
  check("softmax", "dx",
        [&](T x, In in) { return softmax(x) * (in("dy") - total(softmax(x) * in("dy"))); });
  check("log_softmax", "y", [&](T x, In) { return x - log(total(exp(x))); });
  check("log_softmax", "dx", [&](T x, In in) { return in("dy") - softmax(x) * total(in("dy")); });
  check("logsumexp", "y", [&](T x, In) { return logsumexp(all_but_last(x)); });
  check("sum", "y", [&](T x, In) { return sum(all_but_last(x)); });
  check("sum", "y", [&](T x, In) { return 1.03 * sum(x); });
  check("mean", "y", [&](T x, In) { return mean(all_but_last(x)); });
  check("variance", "y", [&](T x, In) { return variance(all_but_last(x)); });
  check("max", "y", [&](T x, In) { return max(all_but_last(x)); });
  check("min", "y", [&](T x, In) { return min(all_but_last(x)); });
  check("lp_normalize", "y", [&](T x, In) { return x / sqrt(total(square(x))); });
  check("weight_norm", "y", [&](T x, In in) { return in("g") * x / sqrt(total(square(x))); });
  check("matmul", "y", [&](T x, In in) { return matmul(where(is_kept, x, 0), in("other")); });
  check("rms_norm", "y", [&](T x, In in) { return x * rsqrt(average(square(x))) * in("gamma"); });
  check("layer_norm", "y", [&](T x, In in) {
    return centred(x) * rsqrt(average(square(centred(x)))) * in("gamma") + in("beta");
  });
  check(
      "layer_norm", "dbeta", [&](T, In in) { return sum(slice(in("dy"), 0, 0, -1), 0); }, true);
  for (const auto& [op, loss] :
       {std::pair{"mse_loss", &mse_loss},
        {"l1_loss", &l1_loss},
        {"binary_cross_entropy_with_logits", &binary_cross_entropy_with_logits}}) {
    check(op, "y", [&, loss = loss](T x, In in) {
      return loss(all_but_last(x), all_but_last(in("target")), {});
    });
  }
  check("cross_entropy", "y", [&](T x, In in) {
    return cross_entropy(x, in("labels")) +
           mean(log(total(exp(x)) / sum(exp(x), -1, {.keepdim = true})));
  });
  check(
      "cross_entropy", "y",
      [&](T x, In in) { return cross_entropy(slice(x, 0, 0, -1), all_but_last(in("labels"))); },
      true);
}

TEST_CASE("the last term of a channel norm's sample counts, in either layout") {
  const Op& op = find_op(GENERATE("batch_norm", "instance_norm", "group_norm"));
  const Words words{GENERATE("layout=nchw", "layout=nhwc")};
  const TestInputs samples = make_samples(
      op,
      {.words = words, .shape = Shape{6, 14, 15, 14}, .dtype = DType::bf16, .ordinary_only = true});
  const Named in = samples.cases[0].tensors;
  const Tensor is_last =
      arange(in("x").size()).reshape(in("x").shape()) == static_cast<double>(in("x").size() - 1);
  Named without = in;
  without["x"] = where(is_last, 0.5, in("x"));
  const auto y_of = [&](const Named& inputs) {
    return with_outputs(op.name.data(), inputs, samples.words)("y");
  };
  const Named tensors = with_rounded(in, "y", where(is_last, y_of(in), y_of(without)));
  CAPTURE(op.name, words);
  CHECK_FALSE(compare_op(op, tensors, samples.words).passes);
}

TEST_CASE("compare does not blame precision for a fault in a few rows, or of another form") {
  const auto check = [](const char* what, const char* op, const Named& tensors) {
    const Comparison comparison = compare_op(find_op(op), tensors, {});
    CAPTURE(what, tensors("x").dtype(), comparison.explanation);
    CHECK_FALSE(comparison.passes);
    CHECK_FALSE(holds(comparison.explanation, "precision"));
  };
  // dx with a part of its variance term left out of each row.
  const auto lacking = [](const Named& in, T part) {
    const Tensor x = in("x").to(DType::f64);
    const Tensor dy = in("dy").to(DType::f64);
    const Tensor rstd = rsqrt(row_mean(square(centred(x))) + 1e-5);
    const Tensor xhat = centred(x) * rstd;
    return rstd * (centred(dy) - (1 - part) * xhat * row_mean(dy * xhat));
  };
  const Tensor last_row = (arange(8) == 7).reshape({8, 1}).to(DType::f64);
  for (const auto& [dtype, offset] : {std::pair{DType::bf16, 0.0}, {DType::f32, 1e4}}) {
    Named in = rows_of({8, 4096}, dtype);
    in["dy"] += in("x") / 32;
    in["x"] += offset;
    // From too faint to fail, through just past the limit, to plain.
    for (double part = 0.125; part < 8; part *= 1.15) {
      const Named tensors = with_rounded(in, "dx", lacking(in, part * last_row));
      if (part > 4 || !compare_op(find_op("layer_norm"), tensors, {}).passes)
        check("one row's term", "layer_norm", tensors);
    }
  }

  Named far = rows_of({8, 4096}, DType::f32);
  far["x"] += 1e4;
  const Tensor y = layer_norm(far("x"));
  check("one row's mean", "layer_norm", with_rounded(far, "y", y + (last_row / 50).to(y.dtype())));
  far["y"] = y;
  check("half a term", "layer_norm", with_rounded(far, "dx", lacking(far, scalar(0.5))));

  for (const Shape& shape : {Shape{2000, 24}, Shape{8, 4096}}) {
    Named in = rows_of(shape, DType::bf16);
    in["beta"] = zeros({shape[1]});
    const Tensor slip =
        std::sqrt(static_cast<double>(shape[0])) / 8 * (arange(shape[1]) == 5).to(DType::f64);
    check("one column", "layer_norm",
          with_rounded(in, "dbeta", sum(in("dy").to(DType::f64), 0) + slip));
  }

  const Tensor terms = Dice{1}.normal({200'003}, DType::f32) + 1;
  check("a tail", "sum", {{"x", terms}, {"y", sum(slice(terms, 0, 0, 199'680))}});

  Named narrow = rows_of({8, 4096}, DType::bf16);
  const Tensor cut = cut_to_bf16(layer_norm(narrow("x").to(DType::f32)));
  check("beside truncation", "layer_norm",
        with_rounded(narrow, "y", where(arange(4096) == 9, 5, cut)));
  const Tensor dx = lacking(narrow, scalar(1.0)).to(DType::bf16);
  check("in bf16 values", "layer_norm",
        {{"x", narrow("x").to(DType::f32)},
         {"dy", narrow("dy").to(DType::f32)},
         {"dx", dx.to(DType::f32)}});
}
