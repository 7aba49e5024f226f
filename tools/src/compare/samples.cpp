#include "tools/samples.hpp"

#include <algorithm>
#include <tare/tare.hpp>

#include "heavy_tails.hpp"
#include "judge.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace tare {
namespace {

constexpr Index most_elements = Index{1} << 26;
constexpr Index long_set = (Index{1} << 19) + 6;

std::vector<std::string> with_defaults(const Op& op, std::vector<std::string> words,
                                       const std::vector<std::string>& defaults) {
  const auto key_of = [](std::string_view word) {
    return lowered(trimmed(word.substr(0, word.find('='))));
  };
  static_cast<void>(op.settings(words));
  for (const std::string& word : defaults) {
    if (std::none_of(words.begin(), words.end(),
                     [&](const std::string& own) { return key_of(own) == key_of(word); }))
      words.push_back(word);
  }
  return words;
}

void require_sample_shape(const Op& op, const Shape& shape) {
  require_valid(op.name, shape);
  if (shape.rank() == 0 || shape.elements() == 0 || shape.elements() > most_elements)
    fail("{}: a sample of shape {} does not have 1 to {} elements", op.name, shape, most_elements);
}

bool is_full_size(const SampleRequest& request) { return request.shape || !request.ordinary_only; }

class Sampler {
 public:
  Sampler(const Op& op, const SampleRequest& request, const Settings& settings)
      : op_{op}, settings_{settings}, dtype_{request.dtype}, generator_{request.seed} {}

  Tensor normal(const Shape& shape) { return generator_.normal(shape, 0, 1, DType::f64); }

  // x with all else that a norm takes. Parameters beside a 16-bit x are f32.
  Named around(const Tensor& x, bool has_heavy_tails) {
    Named tensors{{"x", x.to(dtype_)}};
    if (!is_mean_variance_norm(op_)) return with_dy(tensors, has_heavy_tails);
    const Shape& whole = x.shape();
    const Shape shape =
        settings_.has("axis")
            ? Shape{std::span{whole.begin() + resolve_axis(op_.name, settings_.axis(), whole),
                              whole.end()}}
            : Shape{whole[settings_.layout() == Layout::nchw ? 1 : -1]};
    const DType dtype = dtype_ == DType::f64 ? dtype_ : DType::f32;
    tensors["gamma"] = (1 + normal(shape) / 2).to(dtype);
    if (op_.name != "rms_norm") tensors["beta"] = normal(shape).to(dtype);
    if (op_.name == "batch_norm" || (settings_.has("training") && !settings_.flag("training"))) {
      tensors["running_mean"] = normal(shape).to(dtype);
      tensors["running_var"] = generator_.uniform(shape, 0.5, 2, dtype);
    }
    return with_dy(tensors, has_heavy_tails);
  }

  // dy has a mean, and for a norm follows xhat, or a dropped mean in dx would hardly show.
  Named with_dy(Named tensors, bool has_heavy_tails) {
    Named plain = tensors;
    plain.erase("gamma");
    plain.erase("beta");
    const Tensor y = op_.call(plain, settings_)("y");
    Tensor dy = normal(y.shape()) + 0.5;
    if (is_mean_variance_norm(op_)) dy += tanh(y.to(DType::f64)) / 2;
    if (has_heavy_tails) dy = with_weighed_tails(dy, tensors("x").shape(), op_, settings_);
    tensors["dy"] = dy.to(y.dtype());
    return tensors;
  }

 private:
  const Op& op_;
  const Settings& settings_;
  DType dtype_;
  Generator generator_;
};

TestInputs norm_samples(const Op& op, const SampleRequest& request) {
  // LRN's default alpha would hide mistakes in the neighbours' terms.
  TestInputs samples{with_defaults(op, request.words,
                                   op.name == "lrn" ? std::vector<std::string>{"size=5", "alpha=1"}
                                   : op.name == "group_norm" ? std::vector<std::string>{"groups=2"}
                                                             : std::vector<std::string>{}),
                     {}};
  const Settings settings = op.settings(samples.words);
  const bool is_last = settings.has("layout") && settings.layout() == Layout::nhwc;
  const Index channels =
      settings.has("groups") ? 3 * std::clamp<Index>(settings.integer("groups"), 1, 4096) : 7;
  const bool is_half = size_of(request.dtype) == 2;
  const Index width = is_half ? 2 : 5;
  const Shape small = settings.has("axis") ? Shape{2, 3, is_half ? 11 : 37}
                      : is_last            ? Shape{2, 3, width, channels}
                                           : Shape{2, channels, 3, width};
  const Shape shape =
      request.shape.value_or(request.ordinary_only ? small : usual_shape(op, settings));
  require_sample_shape(op, shape);

  Sampler sampler{op, request, settings};
  const auto add = [&](const char* name, const char* purpose, const Tensor& x,
                       bool has_heavy_tails = false) {
    samples.cases.push_back(
        {name, purpose, sampler.around(x, has_heavy_tails), x.shape() != shape});
  };
  Named ordinary{{"x", 0.5 + 2 * sampler.normal(shape)}};
  if (is_full_size(request)) weigh_tails(ordinary, op, settings, 2);
  add("ordinary", "values near 0.5, with a spread of 2", ordinary("x"), is_full_size(request));
  if (request.ordinary_only) return samples;

  const double huge = request.dtype == DType::f16 ? 1e4 : op.name == "lrn" ? 1e10 : 1e30;
  add("small_spread", "a variance near eps, which shows where eps stands",
      3e-3 * sampler.normal(shape));
  add("large_mean", "a mean far from zero, on which E[x^2] - E[x]^2 cancels",
      sampler.normal(shape) + (is_half                       ? 30
                               : request.dtype == DType::f64 ? 1e6
                                                             : 1e4));
  add("constant", "a variance of zero", full(shape, 0.1, DType::f64));
  add("outlier", "one large value, in first place",
      where(arange(shape.elements()).reshape(shape) == 0, 1e4, sampler.normal(shape)));
  add("huge", "values whose squares are near or past the dtype's range",
      huge * sampler.normal(shape));
  if (settings.has("eps") && !request.shape) {
    const Index groups = settings.has("groups") ? settings.integer("groups") : 2;
    const Index length = std::max<Index>(long_set * 2 / groups, 2);
    const Shape long_shape = settings.has("axis") ? Shape{1, 2, length}
                             : is_last            ? Shape{1, length / 2, 2, groups}
                                                  : Shape{1, groups, length / 2, 2};
    add("long_sums", "sets so large that plain f32 sums lose digits",
        3 + sampler.normal(long_shape));
    add("short_sets", "sets so small that m - 1 in place of m shows in any dtype",
        0.5 + 2 * sampler.normal(small));
  }
  return samples;
}

}  // namespace

TestInputs make_samples(const Op& op, const SampleRequest& request) {
  const NoRecord pause;
  if (is_mean_variance_norm(op) || op.name == "lrn") return norm_samples(op, request);

  Sample sample = op.samples[0];
  TestInputs samples{with_defaults(op, request.words, sample.settings), {}};
  if (is_full_size(request)) {
    const Shape shape = request.shape.value_or(usual_shape(op, op.settings(request.words)));
    require_sample_shape(op, shape);
    samples.words = with_defaults(op, request.words, sample_settings(op, shape));
    sample.inputs = sample_inputs(op, shape, op.settings(samples.words));
    for (const SampleInput& input : sample.inputs) {
      if (input.shape.rank() > 0) require_sample_shape(op, input.shape);
    }
  }
  const Settings settings = op.settings(samples.words);
  Sampler sampler{op, request, settings};
  const auto add = [&](const char* name, const char* purpose, double scale,
                       bool has_heavy_tails = false) {
    Named tensors = sample.draw(DType::f64, request.seed + 1);
    if (has_heavy_tails) weigh_tails(tensors, op, settings);
    for (auto& [input, x] : tensors) {
      if (is_floating(x.dtype())) x = (x * scale).to(request.dtype);
    }
    samples.cases.push_back({name, purpose, sampler.with_dy(tensors, has_heavy_tails)});
  };
  add("ordinary", "values near 1 in size", 1, is_full_size(request));
  if (request.ordinary_only) return samples;
  add("small", "values near 0, where sums with 1 cancel", 1e-3);
  add("large", "values where exp overflows or saturates", 60);
  return samples;
}

}  // namespace tare
