#include <map>
#include <tare/arithmetic.hpp>
#include <tare/batch_norm_tools.hpp>
#include <tare/sequential.hpp>
#include <tare/tape.hpp>
#include <typeinfo>

#include "autograd/identity.hpp"
#include "layers/walk.hpp"
#include "lib/fail.hpp"
#include "pooled_statistics.hpp"

namespace tare {

// The operations that reach into a BatchNorm.
class BatchNormTools {
 public:
  // Why `norm` cannot be merged into `layer`; empty if it can.
  template <class L>
  static std::string obstacle(const L& layer, const BatchNorm& norm) {
    if (!norm.running_mean().defined()) return "the norm has no running statistics";
    if (norm.is_training() && !norm.is_frozen()) return "the norm is training; call eval() first";
    if (layer.weight.shape()[0] != norm.shape()[0]) {
      return fmt::format("the layer has weight {}, but the norm {} channels", layer.weight.shape(),
                         norm.shape()[0]);
    }
    if constexpr (!std::is_same_v<L, Linear>) {
      if (layer.options().layout != norm.options().layout)
        return "the layer and the norm have different layouts";
    }
    return {};
  }

  template <class L>
  static void fold(L& layer, BatchNorm& norm) {
    if (const std::string why = obstacle(layer, norm); !why.empty())
      fail("fold_batch_norm: {}", why);
    const auto wide = [](const Parameter& parameter, double absent) {
      return parameter.defined() ? Tensor{parameter.value().to(DType::f64)} : scalar(absent);
    };
    const double offset = norm.weight.defined() ? norm.options().gamma_offset : 0;
    const Tensor scale =
        (wide(norm.weight, 1) + offset) / sqrt(wide(norm.running_var(), 1) + norm.options().eps);
    const Tensor weight =
        wide(layer.weight, 1).reshape({scale.size(), -1}) * scale.reshape({-1, 1});
    const Tensor bias =
        (wide(layer.bias, 0) - wide(norm.running_mean(), 0)) * scale + wide(norm.bias, 0);

    // So that an optimizer that holds the old parameters can refuse the new ones' gradients.
    std::vector<Id> replaced;
    for (const Parameter& parameter : {layer.weight, layer.bias, norm.weight, norm.bias}) {
      if (!parameter.defined()) continue;
      const std::vector<Id>& earlier = Identity::replaced_by(parameter);
      replaced.insert(replaced.end(), earlier.begin(), earlier.end());
      replaced.push_back(Identity::of(parameter));
    }
    const Parameter old = layer.weight;
    layer.weight = Parameter{weight.reshape(old.shape()).to(old.dtype())};
    layer.bias = Parameter{bias.to(old.dtype())};
    for (Parameter* parameter : {&layer.weight, &layer.bias}) {
      parameter->set_trainable(old.trainable());
      Identity::replaced_by(*parameter) = replaced;
    }
    norm.weight = norm.bias = norm.options_.running_mean = norm.options_.running_var =
        norm.batches_ = {};
    norm.folded_ =
        !std::is_same_v<L, Linear> ? BatchNorm::Folded::into_conv : BatchNorm::Folded::into_linear;
  }

  // Only these very types: a subclass may compute something else.
  template <class L>
  static bool try_to_fold(Sequential& layers, std::size_t first) {
    const Layer& layer = layers.at(first);
    const Layer& norm = layers.at(first + 1);
    if (typeid(layer) != typeid(L) || typeid(norm) != typeid(BatchNorm) ||
        !obstacle(static_cast<const L&>(layer), static_cast<const BatchNorm&>(norm)).empty())
      return false;
    // Another Sequential may have one of the two without the other.
    fold(static_cast<L&>(layers.unshare_layer(first)),
         static_cast<BatchNorm&>(layers.unshare_layer(first + 1)));
    return true;
  }

  static void pool_into(BatchNorm& norm, std::shared_ptr<PooledStatistics> pooled) {
    norm.pooled_ = std::move(pooled);
  }

  static void adopt(BatchNorm& norm, const PooledStatistics& pooled) {
    if (pooled.values < 2) return;
    const auto m = static_cast<double>(pooled.values);
    norm.running_mean().assign(tensor(pooled.mean));
    norm.running_var().assign(tensor(pooled.variance) *
                              (norm.options().convention == Convention::onnx ? 1 : m / (m - 1)));
    norm.batches_.assign(scalar(pooled.batches));
  }
};

namespace {

std::vector<BatchNorm*> tracking_batch_norms(Module& model) {
  std::vector<BatchNorm*> norms;
  for_each_module(model, [&](const std::string&, Module& module) {
    auto* const norm = dynamic_cast<BatchNorm*>(&module);
    if (norm != nullptr && norm->running_mean().defined()) norms.push_back(norm);
  });
  return norms;
}

// While it lives, the batch norms of a model pool what they see.
class Pooling {
 public:
  explicit Pooling(Module& model) : norms_{tracking_batch_norms(model)} {
    for (BatchNorm* norm : norms_) {
      auto& pooled = pools_[Identity::of(norm->running_mean())];  // copies of a norm share one
      if (!pooled) pooled = std::make_shared<PooledStatistics>();
      BatchNormTools::pool_into(*norm, pooled);
    }
  }
  Pooling(const Pooling&) = delete;
  Pooling& operator=(const Pooling&) = delete;

  ~Pooling() {
    for (BatchNorm* norm : norms_) BatchNormTools::pool_into(*norm, nullptr);
  }

  void adopt() {
    for (BatchNorm* norm : norms_)
      BatchNormTools::adopt(*norm, *pools_[Identity::of(norm->running_mean())]);
  }

 private:
  std::vector<BatchNorm*> norms_;
  std::map<Id, std::shared_ptr<PooledStatistics>> pools_;
};

}  // namespace

void fold_batch_norm(Conv1d& conv, BatchNorm& norm) { BatchNormTools::fold(conv, norm); }
void fold_batch_norm(Conv2d& conv, BatchNorm& norm) { BatchNormTools::fold(conv, norm); }
void fold_batch_norm(Conv3d& conv, BatchNorm& norm) { BatchNormTools::fold(conv, norm); }
void fold_batch_norm(Linear& linear, BatchNorm& norm) { BatchNormTools::fold(linear, norm); }

int fold_batch_norm(Module& model) {
  int folded = 0;
  for_each_module(model, [&](const std::string&, Module& module) {
    if (typeid(module) != typeid(Sequential)) return;
    auto& layers = static_cast<Sequential&>(module);
    for (std::size_t i = 1; i < layers.size(); ++i) {
      if (BatchNormTools::try_to_fold<Conv1d>(layers, i - 1) ||
          BatchNormTools::try_to_fold<Conv2d>(layers, i - 1) ||
          BatchNormTools::try_to_fold<Conv3d>(layers, i - 1) ||
          BatchNormTools::try_to_fold<Linear>(layers, i - 1))
        ++folded;
    }
  });
  return folded;
}

int freeze_batch_norm(Module& model, bool frozen) {
  const std::vector<BatchNorm*> norms = tracking_batch_norms(model);
  for (BatchNorm* norm : norms) norm->freeze(frozen);
  return static_cast<int>(norms.size());
}

void recompute_batch_norm(Module& model, const std::function<void()>& run) {
  const NoRecord pause;
  const EvalMode mode{model};
  Pooling pooling{model};
  run();
  pooling.adopt();
}

}  // namespace tare
