// ONNX files in and out. Link tare::onnx. docs/onnx.md lists the operators.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tare/module.hpp>
#include <vector>

namespace tare::onnx {

/// An input or output, as its file declares it.
struct TensorInfo {
  std::string name{};
  DType dtype = DType::f32;
  std::optional<Shape> shape{};  ///< With -1 for a size that is free, such as a symbolic batch.
  std::vector<std::string> axis_names{};  ///< Of the free sizes, by axis; "" where there is none.
};

/// A graph from a file, which runs on tare's own ops. Its weights have the file's names.
class Model : public Layer {
 public:
  Model(const Model& other);
  Model& operator=(const Model& other);
  ~Model() override;

  /// In the file's order.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// Every output, by name. Floating inputs are converted to the model's precision. Throws if one
  /// is missing, extra, or not as declared.
  std::map<std::string, Tensor> run(const std::map<std::string, Tensor>& inputs) const;

  /// The first output. Throws unless the model has one input.
  Tensor forward(const Tensor& x) const override;

  /// Why it would not train as the model that was exported, and how to export that; else empty.
  /// Unless it is empty, asking a tape for the gradient of one of its parameters throws this.
  const std::string& training_refusal() const;

  void visit(Visitor& visitor) override;

 private:
  friend struct Program;
  Model();

  std::shared_ptr<const struct Program> program_;
  std::unique_ptr<struct Weights> weights_;
};

/// How a file is loaded.
struct LoadOptions {
  /// Lets it train although its export has lost, merged or untied parameters.
  bool train_as_stored = false;

  /// Finds its parameters as in a file without PyTorch's marks. Weights that tare 0.1.0 saved from
  /// the model fit it then.
  bool ignore_marks = false;
};

/// The model in a file, in eval mode unless it was exported for training. Throws if the file is
/// damaged or past a limit, or with a list of every operator and attribute that is not supported.
Model load(const std::filesystem::path& path, const LoadOptions& options = {});

/// An axis of an input that may have any size. Axes of one name change together, so they keep the
/// differences that they have in the examples.
struct FreeAxis {
  std::string name{};
  int axis = 1;
  int input = 0;
};

/// What a saved file says beside the graph.
struct SaveOptions {
  /// By default "input" and "output", or where there are several "input_0" and so on.
  std::vector<std::string> input_names{};
  std::vector<std::string> output_names{};
  std::map<std::string, std::string> metadata{};

  /// Beside the batch, such as `{{"height", 2}, {"width", 3}}`. A loaded model also keeps its own.
  std::vector<FreeAxis> free_axes{};
};

/// What `save` wrote.
struct SaveResult {
  int opset = 0;
  bool takes_any_batch_size = false;  ///< If not, the file declares the example's.
  std::vector<TensorInfo> inputs{};   ///< As the file declares them.
  std::vector<TensorInfo> outputs{};
};

/// Writes what the model computes in eval mode on inputs like `example`, whose first axis is the
/// batch. It runs the model several times. Throws, naming them, if some ops have no ONNX form;
/// if the model draws random numbers, or reads a tensor that depends on its input, as with `item`;
/// and if one graph cannot serve all sizes of the free axes.
SaveResult save(const Layer& model, const Tensor& example, const std::filesystem::path& path,
                const SaveOptions& options = {});

/// The same for what `function` computes with a module, from any number of tensors to any number.
SaveResult save(const Module& model, const std::function<Tensors(const Tensors&)>& function,
                const Tensors& examples, const std::filesystem::path& path,
                const SaveOptions& options = {});

}  // namespace tare::onnx
