#pragma once

#include <tare/dataset.hpp>
#include <tare/model_call.hpp>

namespace tare {

/// A ModelCall as a layer, so that errors know their path and unlisted parameters are found. It has
/// the module's names and mode.
class CalledModel : public Layer {
 public:
  /// `op` starts the messages of whatever runs it.
  CalledModel(const char* op, ModelCall call);

  /// Throws if the model does not take so many inputs.
  Tensor outputs(const Batch& batch) const;

  Tensor forward(const Tensor& x) const override { return outputs({x, {}}); }
  void visit(Visitor& visitor) override { visitor("", *call_.model_); }
  const char* op() const { return op_; }

 private:
  const char* op_;
  ModelCall call_;
};

/// By the layer's `operator()`.
ModelCall call_of(Layer& layer);

}  // namespace tare
