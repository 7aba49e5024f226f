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

  /// Puts the model in eval mode, and traces the first two examples. The inputs are "x0", "x1" and
  /// so on, and the outputs "y0".
  onnx::SaveResult save(const std::filesystem::path& path) const;
};

/// Under the names that `ExportCase::save` gives them; `letter` is x or y.
std::map<std::string, Tensor> numbered(char letter, const Tensors& tensors);

/// Of a layer and its one input.
ExportCase case_of(std::string name, const std::shared_ptr<Layer>& model, const Tensor& x);

std::vector<ExportCase> export_cases();
