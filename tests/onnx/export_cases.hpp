// Small models that between them use every op that has an ONNX form. The tests load their files
// back, and `./dev peers` gives them to ONNX Runtime.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tare/onnx.hpp>
#include <tare/tare.hpp>
#include <vector>

using namespace tare;

/// A layer that is a function.
struct Lambda : Layer {
  explicit Lambda(std::function<Tensor(const Tensor&)> body) : function{std::move(body)} {}
  Tensor forward(const Tensor& x) const override { return function(x); }

  std::function<Tensor(const Tensor&)> function;
};

struct ExportCase {
  std::string name;
  std::shared_ptr<Module> model;  ///< Its weights and running statistics are random.
  std::function<Tensors(const Tensors&)> function;
  Tensors inputs;  ///< A batch of 5.
  std::vector<onnx::FreeAxis> free_axes{};
  Tensors examples{};  ///< To be traced in place of the inputs, where axes are free.

  /// Puts the model in eval mode, and traces the first two examples. The inputs are "x0", "x1" and
  /// so on, and the outputs "y0".
  onnx::SaveResult save(const std::filesystem::path& path) const;
};

/// Under the names that `ExportCase::save` gives them; `letter` is x or y.
std::map<std::string, Tensor> numbered(char letter, const Tensors& tensors);

/// Of a layer and its one input.
ExportCase case_of(std::string name, const std::shared_ptr<Layer>& model, const Tensor& x);

std::vector<ExportCase> export_cases();

using X = const Tensor&;

/// The cases so far, and shorthands that add one.
struct Cases {
  void add(ExportCase each) {
    for (auto& [path, weight] : each.model->parameters()) weight.assign(randn(weight.shape()) / 2);
    for (auto& [path, buffer] : each.model->buffers()) {
      if (path.find("running") != std::string::npos) buffer.assign(rand(buffer.shape()) + 0.5);
    }
    each.name += suffix;
    all.push_back(std::move(each));
  }

  Tensor drawn(const Shape& shape) const {
    return change_layout(randn(shape), Layout::nchw, layout);
  }

  template <std::derived_from<Layer> L>
  void add(const std::string& name, const L& layer, const Shape& shape = {5, 6, 7, 8}) {
    add(case_of(name, std::make_shared<L>(layer), drawn(shape)));
  }

  // `call` is given the module and the inputs.
  template <std::derived_from<Module> M, class Call>
  void add(const std::string& name, const M& module, const Tensors& inputs, const Call& call) {
    const auto model = std::make_shared<M>(module);
    add({name, model, [=](const Tensors& x) { return call(*model, x); }, inputs});
  }

  void op(const std::string& name, const std::function<Tensor(X)>& function,
          const Shape& shape = {5, 6, 7, 8}) {
    add(name, Lambda{function}, shape);
  }

  Layout layout = Layout::nchw;
  std::string suffix;
  std::vector<ExportCase> all;
};

/// The families that have a file of their own.
void add_elementwise_cases(Cases& cases);
void add_free_axis_cases(Cases& cases);
void add_indexing_cases(Cases& cases);
void add_recurrent_cases(Cases& cases);
void add_science_cases(Cases& cases);
void add_transformer_cases(Cases& cases);
void add_volume_cases(Cases& cases);
