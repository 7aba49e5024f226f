#include "tools/planted_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "support/testing.hpp"

namespace {

// Elements are f32 and sums f64, unless x is f64 or the mistake says otherwise.
class PlantedKernel {
 public:
  PlantedKernel(std::string_view op, const Named& inputs, const Settings& settings,
                std::string_view mistake)
      : op_{op}, tensors_{inputs}, settings_{settings}, mistake_{mistake} {}

  Named run() {
    tensors_.contains("gamma") ? norm() : rows();
    if (!mistake_.empty() && !was_asked_) throw std::logic_error{"there is no such mistake"};
    return tensors_;
  }

 private:
  struct Element {
    std::size_t at;
    Index parameter;
    bool is_padding;
  };

  bool is(std::string_view mistake) {
    was_asked_ |= mistake == mistake_;
    return mistake == mistake_;
  }

  Values read(const char* name, Index absent) const {
    return tensors_.contains(name) ? values(tensors_(name)) : Values(absent);
  }
  void write(const char* name, const Values& data, const char* like) {
    tensors_[name] = tensor(data, tensors_(like).shape()).to(tensors_(like).dtype());
  }
  static double rounded(double value, DType dtype) { return scalar(value).to(dtype).item(); }
  double held(double value) const {
    return dtype_ == DType::f64 ? value : static_cast<float>(value);
  }

  // The value and the derivative.
  std::pair<double, double> activate(double z) {
    if (settings_.is("activation", "relu")) return {z < 0 ? 0 : z, z > 0 ? 1 : 0};
    const double s = 1 / (1 + std::exp(-z));
    if (settings_.is("activation", "silu"))
      return {z * s, is("SiLU's derivative is the sigmoid") ? s : s * (1 + z * (1 - s))};
    if (!settings_.is("activation", "gelu")) return {z, 1};
    if (is("tanh GELU")) {
      const double t = std::tanh(0.7978845608 * (z + 0.044715 * z * z * z));
      return {z * (1 + t) / 2,
              (1 + t) / 2 + z * (1 - t * t) * 0.3989422804 * (1 + 0.134145 * z * z)};
    }
    const double p = std::erfc(-z / std::numbers::sqrt2) / 2;
    return {z * p, p + z * std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi)};
  }

  std::vector<std::vector<Element>> sets() {
    const Shape shape = tensors_("x").shape();
    const Index size = shape.elements();
    std::vector<std::vector<Element>> sets;
    const auto add = [&](Index set, Index at, Index parameter, bool is_padding) {
      sets.resize(std::max<Index>(std::ssize(sets), set + 1));
      sets[set].push_back({static_cast<std::size_t>(at), parameter, is_padding});
    };
    if (settings_.has("axis")) {
      const Index width = shape[-1];
      for (Index i = 0; i < size; ++i) {
        Index sample = tensors_("gamma").rank() > 1 ? i / shape.elements(1) : 0;
        if (is("gamma of sample 0")) sample = 0;
        if (is("gamma of sample row % N")) sample = i / width % shape[0];
        add(i / width, i, sample * width + i % width, false);
      }
      return sets;
    }
    const bool is_last = settings_.layout() == Layout::nhwc;
    const Index channels = shape[is_last ? -1 : 1];
    const Index places = shape.elements(1) / channels;
    const Index groups = settings_.has("groups") ? settings_.integer("groups") : channels;
    const Values lengths = read("lengths", 0);
    for (Index i = 0; i < size; ++i) {
      const Index n = i / (channels * places);
      const Index c = is_last ? i % channels : i / places % channels;
      const auto place = static_cast<double>(is_last ? i / channels % places : i % places);
      const Index group = is("groups interleaved") ? c % groups : c / (channels / groups);
      const bool is_padding = !lengths.empty() && !is("lengths ignored") &&
                              place >= lengths[n] + (is("t <= length") ? 1 : 0);
      add(op_ == "batch_norm" ? c : n * groups + group, i, is("gamma by group") ? group : c,
          is_padding);
    }
    return sets;
  }

  // The mean and rstd.
  std::pair<double, double> statistics(const std::vector<Element>& set, const Values& x, double m) {
    const auto block = static_cast<double>(std::bit_ceil(set.size()));
    const std::size_t end = is("tail of float4 loads")  ? set.size() / 4 * 4
                            : is("tail of a warp loop") ? set.size() / 32 * 32
                            : is("one block of 64")     ? 64
                                                        : set.size();
    const auto total = [&](const auto& term) {
      double sum = 0;
      for (std::size_t j = 0; j < end; ++j) {
        if (is("half the warp's lanes") && j % 32 >= 16) continue;
        if (is("mask by multiplying")) {
          sum += term(x[set[j].at]) * (set[j].is_padding ? 0 : 1);
        } else if (!set[j].is_padding || is("padding in the statistics")) {
          sum += term(x[set[j].at]);
        }
      }
      return sum;
    };
    if (is("padding in the statistics") || is("divides by the padded length"))
      m = static_cast<double>(set.size());
    if (is("divides by BLOCK_SIZE")) m = block;
    if (is("divides by a multiple of 32")) m = std::ceil(m / 32) * 32;
    if (is("divides by H * W")) m = static_cast<double>(tensors_("x").shape().elements(2));
    const bool centres = op_.ends_with("rms_norm") ? is("subtracts the mean") : !is("no mean");
    double mean = centres ? total([](double v) { return v; }) / m : 0;
    if (is("mean over the padded length")) {
      mean = 0;
      for (const Element& e : set) mean += x[e.at] / static_cast<double>(set.size());
    }
    double squares = total([&](double v) {
      const double square = (v - mean) * (v - mean);
      return is("squares in f16") ? rounded(square, DType::f16) : square;
    });
    if (is("sum of squares in f32")) squares = static_cast<float>(squares);
    if (is("zeroed padding in the variance"))
      squares += (static_cast<double>(set.size()) - m) * mean * mean;
    if (is("masked lanes in the variance")) squares += (block - m) * mean * mean;
    double variance = squares / (is("unbiased") ? m - 1 : m);
    if (is("E[x^2] - E[x]^2")) {
      variance = static_cast<float>(total([](double v) { return v * v; }) / m) -
                 static_cast<float>(mean) * static_cast<float>(mean);
    }
    const double eps = is("eps 1e-6") ? 1e-6 : is("no eps") ? 0 : settings_.number("eps");
    return {mean, held(is("eps outside") ? 1 / (std::sqrt(variance) + eps)
                       : is("no root")   ? 1 / (variance + eps)
                                         : 1 / std::sqrt(variance + eps))};
  }

  void norm() {
    const Index size = tensors_("x").size();
    const Values x = read("x", 0), dy = read("dy", 0), gamma = read("gamma", 0);
    const Values beta = read("beta", std::ssize(gamma));
    const Values residual = read("residual", size), dsum = read("dsum", size);
    const bool adds = op_.starts_with("add_");
    Values input = x, y(size), dx(size), dresidual(size), means, rstds;
    Values dgamma(gamma.size()), dbeta(gamma.size());
    if (adds) {
      for (Index i = 0; i < size; ++i) input[i] += residual[i];
      write("sum", input, "x");
      if (!is("sum not rounded")) input = is("norm of x") ? x : read("sum", 0);
    }
    const double offset = is("no offset")   ? 0
                          : is("1 + gamma") ? 1
                                            : settings_.number("gamma_offset");
    const auto scale = [&](const Element& e) {
      const double exact = offset + gamma[e.parameter];
      return is("offset added in bf16") ? rounded(exact, DType::bf16) : held(exact);
    };

    const auto all = sets();
    for (const std::vector<Element>& set : all) {
      const auto m = static_cast<double>(
          std::count_if(set.begin(), set.end(), [](const Element& e) { return !e.is_padding; }));
      const auto [mean, rstd] = statistics(set, input, m);
      means.push_back(mean);
      rstds.push_back(is("saves the variance") ? 1 / (rstd * rstd) - 1e-5 : rstd);
      Values xhat(set.size()), g(set.size());
      double g_total = 0, projection = 0;
      for (std::size_t j = 0; j < set.size(); ++j) {
        const Element& e = set[j];
        xhat[j] = held((input[e.at] - mean) * rstd);
        const double affine = held(xhat[j] * (is("no gamma in y") ? 1 : scale(e)) +
                                   (is("no beta") ? 0 : beta[e.parameter]));
        const bool is_after = is("residual after the activation");
        const auto [value, slope] = activate(affine + (adds || is_after ? 0 : residual[e.at]));
        if (!e.is_padding || is("padding of y not zeroed"))
          y[e.at] = value + (is_after ? residual[e.at] : 0);

        if (is("backward reads x, not the sum")) xhat[j] = (x[e.at] - mean) * rstd;
        const double d =
            held(dy[e.at] * (is("no derivative of the activation") ? 1
                             : is("mask without the residual")     ? activate(affine).second
                                                                   : slope)) +
            (is("dsum added to dy") ? dsum[e.at] : 0);
        const bool is_late_row = is("last rows not in dgamma") &&
                                 static_cast<std::size_t>(&set - all.data()) >= all.size() / 8 * 8;
        if ((!e.is_padding || is("padding in dgamma")) && !is_late_row) {
          if (is("dgamma stored, not added")) dgamma[e.parameter] = dbeta[e.parameter] = 0;
          dgamma[e.parameter] += d * (is("dgamma from x") ? input[e.at] : xhat[j]);
          dbeta[e.parameter] += d;
        }
        if (e.is_padding) continue;
        dresidual[e.at] = is("dresidual is dy") ? dy[e.at] : d;
        g[j] = held(d * (is("no gamma in dx") || is("gamma after the means") ? 1
                         : is("no offset in dx")                             ? gamma[e.parameter]
                                                                             : scale(e)));
        if (is("tail of the backward sums") && j >= set.size() / 32 * 32) continue;
        g_total += g[j];
        projection += g[j] * xhat[j];
      }

      const double divisor =
          is("backward divides by BLOCK_SIZE") ? static_cast<double>(std::bit_ceil(set.size())) : m;
      if (op_.ends_with("rms_norm") ? !is("mean(g) in RMS norm") && !is("subtracts the mean")
                                    : is("no mean(g)") || is("no mean"))
        g_total = 0;
      if (is("no projection")) projection = 0;
      if (is("projection added")) projection = -projection;
      for (std::size_t j = 0; j < set.size(); ++j) {
        const std::size_t at = set[j].at;
        if (set[j].is_padding && !is("padding gets a gradient")) continue;
        const double own = held(g[j] - (g_total + xhat[j] * projection) / divisor) *
                           (is("no rstd in dx") ? 1 : rstd) *
                           (is("gamma after the means") ? scale(set[j]) : 1);
        dx[at] = own + (is("dsum ignored") || is("dsum added to dy") ? 0 : dsum[at]);
        if (adds) dresidual[at] = is("dsum not in dresidual") ? own : dx[at];
        if (is("tail not stored") && j >= set.size() / 4 * 4) y[at] = dx[at] = 0;
      }
    }

    if (is("grid rounded down")) std::fill(y.begin() + size / 256 * 256, y.end(), NAN);
    if (is("dgamma summed over the batch")) {
      for (Values* each : {&dgamma, &dbeta}) {
        const Tensor own = tensor(*each, tensors_("gamma").shape());
        *each = values(broadcast_to(sum(own, 0), own.shape()));
      }
    }
    if (is("dgamma and dbeta swapped")) std::swap(dgamma, dbeta);
    write("y", y, "x");
    write("dx", dx, "x");
    write("dgamma", dgamma, "gamma");
    if (tensors_.contains("beta")) write("dbeta", dbeta, "beta");
    if (tensors_.contains("residual")) write("dresidual", dresidual, "x");
    if (!op_.ends_with("rms_norm")) tensors_["mean"] = tensor(means);
    tensors_["rstd"] = tensor(rstds);
  }

  // softmax, lp_normalize and the reductions, over the last axis.
  void rows() {
    const Values x = read("x", 0), dy = read("dy", 0);
    const auto n = static_cast<std::size_t>(tensors_("x").shape()[-1]);
    const auto lanes = static_cast<double>(std::bit_ceil(n));
    const std::size_t end = is("tail of a warp loop") ? n / 32 * 32 : n;
    Values y, dx;
    for (std::size_t row = 0; row < x.size() / n; ++row) {
      const double* const in = &x[row * n];
      const auto total = [&](std::size_t count, const auto& term) {
        double sum = 0;
        for (std::size_t j = 0; j < count; ++j) sum += held(term(j));
        return held(sum);
      };
      if (op_ == "sum" || op_ == "mean") {
        const double sum = total(end, [&](std::size_t j) { return in[j]; });
        const double m = op_ == "sum"                  ? 1
                         : is("divides by BLOCK_SIZE") ? lanes
                                                       : static_cast<double>(n);
        y.push_back(sum / m);
        dx.insert(dx.end(), n, dy[row] / m);
        continue;
      }
      const double shift = is("no maximum subtracted") ? 0 : *std::max_element(in, in + n);
      double sum = total(end, [&](std::size_t j) {
        return op_ == "lp_normalize" ? in[j] * in[j] : std::exp(in[j] - shift);
      });
      if (is("masked lanes load 0")) sum += (lanes - static_cast<double>(n)) * std::exp(-shift);
      if (op_ == "logsumexp") {
        y.push_back(shift + std::log(sum));
        for (std::size_t j = 0; j < n; ++j) dx.push_back(dy[row] * std::exp(in[j] - y.back()));
        continue;
      }
      const double norm = is("no root") ? sum : std::sqrt(sum);
      for (std::size_t j = 0; j < n; ++j)
        y.push_back(op_ == "softmax" ? held(std::exp(in[j] - shift)) / sum : in[j] / norm);
      const double along = total(is("no projection")               ? 0
                                 : is("tail of the backward sums") ? n / 32 * 32
                                                                   : n,
                                 [&](std::size_t j) { return y[row * n + j] * dy[row * n + j]; });
      for (std::size_t i = row * n; i < y.size(); ++i)
        dx.push_back(op_ == "softmax" ? y[i] * (dy[i] - along) : (dy[i] - y[i] * along) / norm);
    }
    write("y", y, "dy");
    write("dx", dx, "x");
  }

  std::string_view op_;
  Named tensors_;
  const Settings& settings_;
  std::string_view mistake_;
  DType dtype_ = tensors_("x").dtype();
  bool was_asked_ = false;
};

}  // namespace

Named run_planted(std::string_view op, const Named& inputs, const Settings& settings,
                  std::string_view mistake) {
  return PlantedKernel{op, inputs, settings, mistake}.run();
}
