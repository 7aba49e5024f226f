// Forward plus backward of each norm through the tape, beside the streaming limit of the same run.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <tare/tare.hpp>
#include <vector>

namespace {

using namespace tare;
using Function = std::function<Tensor(const Tensor& x, const Tensor& gamma, const Tensor& beta)>;

constexpr Index channels = 64;
constexpr int rounds = 41;

struct Row {
  std::string name;
  Layout layout;
  Function function;
  Shape parameters{channels};  // none for LRN
  std::vector<double> milliseconds{};
  std::vector<double> ratios{};
};

Shape shape_in(Layout layout) {
  return layout == Layout::nchw ? Shape{32, channels, 28, 28} : Shape{32, 28, 28, channels};
}

std::vector<Row> make_rows() {
  using T = const Tensor&;
  std::vector<Row> rows;
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    // Layer and RMS norm take all of an image's pixels, or all of a pixel's channels.
    const int axis = layout == Layout::nchw ? -2 : -1;
    const Shape last = layout == Layout::nchw ? Shape{28, 28} : Shape{channels};
    const Activation relu = Activation::relu();
    rows.insert(rows.end(),
                {
                    {"batch_norm", layout,
                     [=](T x, T g, T b) { return batch_norm(x, g, b, {.layout = layout}); }},
                    {"batch_norm + ReLU", layout,
                     [=](T x, T g, T b) {
                       return batch_norm(x, g, b, {.layout = layout, .activation = relu});
                     }},
                    {"instance_norm", layout,
                     [=](T x, T g, T b) { return instance_norm(x, g, b, {.layout = layout}); }},
                    {"group_norm", layout,
                     [=](T x, T g, T b) { return group_norm(x, 8, g, b, {.layout = layout}); }},
                    {"layer_norm", layout,
                     [=](T x, T g, T b) { return layer_norm(x, g, b, {.axis = axis}); }, last},
                    {"rms_norm", layout,
                     [=](T x, T g, T b) { return rms_norm(x, g, b, {.axis = axis}); }, last},
                    {"scale_shift", layout,
                     [=](T x, T g, T b) { return scale_shift(x, g, b, {.layout = layout}); }},
                    {"lrn", layout, [=](T x, T, T) { return lrn(x, 5, {.layout = layout}); }},
                });
  }
  return rows;
}

Tensors forward_and_backward(const Row& row, const Tensor& input, const Tensor& dy) {
  Tape tape;
  const Tensor x = tape.watch(input.reshape(shape_in(row.layout)));
  const Tensor gamma = tape.watch(full(row.parameters, 1.5, x.dtype()));
  const Tensor beta = tape.watch(full(row.parameters, 0.25, x.dtype()));
  const Tensor y = row.function(x, gamma, beta);
  return {y, tape.gradient(y, {x, gamma, beta}, dy.reshape(x.shape()), {.allow_unused = true})[0]};
}

// The least that any norm must do: read x and write y, then read x and dy and write dx.
Tensors stream(const Tensor& x, const Tensor& dy) { return {2 * x, x + dy}; }

bool agrees_with_f64(const Row& row, const Tensor& x, const Tensor& dy) {
  const Tensors narrow = forward_and_backward(row, x, dy);
  const Tensors wide = forward_and_backward(row, x.to(DType::f64), dy.to(DType::f64));
  return std::equal(narrow.begin(), narrow.end(), wide.begin(),
                    [](const Tensor& a, const Tensor& b) {
                      return mean(abs(a.to(DType::f64) - b)).item() < 1e-5;
                    });
}

// The mean of a few calls, after as many that let the cache settle.
double milliseconds_of(const std::function<void()>& work) {
  constexpr int calls = 6;
  for (int i = 0; i < calls; ++i) work();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) work();
  return std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}
             .count() /
         calls;
}

double quartile(std::vector<double> values, std::size_t which) {
  std::sort(values.begin(), values.end());
  return values[(values.size() - 1) * which / 4];
}

int run() {
  set_num_threads(2);
  const Tensor x = randn(shape_in(Layout::nchw));
  const Tensor dy = randn(x.shape());
  std::vector<Row> rows = make_rows();
  for (const Row& row : rows) {
    if (!agrees_with_f64(row, x, dy)) throw Error{row.name + ": the f32 result is wrong"};
  }

  // Speed drifts on shared hardware, so each timing is set against the limit just before it.
  std::vector<double> limits;
  for (int round = 0; round < rounds; ++round) {
    for (Row& row : rows) {
      limits.push_back(milliseconds_of([&] { stream(x, dy); }));
      row.milliseconds.push_back(milliseconds_of([&] { forward_and_backward(row, x, dy); }));
      row.ratios.push_back(row.milliseconds.back() / limits.back());
    }
  }

  fmt::print("32 x 64 x 28 x 28, f32, {}, threads: {}; the limit takes {:.2f} ms\n\n",
             instruction_set(), num_threads(), quartile(limits, 2));
  fmt::print("| Op | Layout | ms | Times the limit | Quartiles |\n|---|---|---|---|---|\n");
  for (const Row& row : rows) {
    fmt::print("| {} | {} | {:.2f} | {:.2f} | {:.2f} to {:.2f} |\n", row.name, name_of(row.layout),
               quartile(row.milliseconds, 2), quartile(row.ratios, 2), quartile(row.ratios, 1),
               quartile(row.ratios, 3));
  }
  return 0;
}

}  // namespace

int main() {
  try {
    return run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
