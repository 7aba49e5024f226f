#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <tare/module.hpp>
#include <type_traits>
#include <unordered_set>
#include <utility>
#include <vector>

namespace tare {

/// A lambda or function from one tensor to one. A module, or `std::ref` of one, does not count.
template <class F>
concept LayerFunction =
    !std::derived_from<std::remove_cvref_t<std::unwrap_reference_t<F>>, Module> &&
    std::is_invocable_r_v<Tensor, const F&, const Tensor&>;

/// A layer that calls a function, as a Sequential makes of a lambda. It lists nothing that the
/// function captures, so `parameters`, `eval`, `save` and `clone` do not reach a captured module.
class LambdaLayer : public Layer {
 public:
  /// Throws if the function is empty.
  explicit LambdaLayer(std::function<Tensor(const Tensor&)> function);
  Tensor forward(const Tensor& x) const override { return function_(x); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

/// Layers applied one after another. It holds copies, which share the originals' weights and mode.
/// A copy of a Sequential has the very same layers. Adding to one makes it another module, which
/// shares the layers that it had. A norm layer runs as one op with the activation and pooling after
/// it.
class Sequential : public Layer {
 public:
  /// The layers are named "0", "1" and so on.
  template <std::derived_from<Layer>... Layers>
  Sequential(const Layers&... layers) {
    (add(layers), ...);
  }

  /// The same with functions among them, each of which takes a number as a layer does.
  template <class... Parts>
  requires(((std::derived_from<Parts, Layer> || LayerFunction<Parts>)&&...) &&
           (LayerFunction<Parts> || ...)) Sequential(const Parts&... parts) {
    (add(parts), ...);
  }

  Sequential(const Sequential&) = default;
  Sequential& operator=(Sequential other);

  /// Appends a layer, under its position or under `name`. Throws if the name is taken, or L is only
  /// a base class of the layer.
  template <std::derived_from<Layer> L>
  Sequential& add(const L& layer) {
    return add(std::to_string(size()), layer);
  }
  template <std::derived_from<Layer> L>
  Sequential& add(std::string name, const L& layer) {
    detail::require_whole("Sequential", layer, typeid(L));
    const auto copy = [](const Layer& held) -> std::shared_ptr<Layer> {
      return std::make_shared<L>(static_cast<const L&>(held));
    };
    return append({std::move(name), std::make_shared<L>(layer), copy});
  }

  /// Appends a function as a LambdaLayer.
  template <LayerFunction F>
  Sequential& add(const F& function) {
    return add(LambdaLayer{function});
  }
  template <LayerFunction F>
  Sequential& add(std::string name, const F& function) {
    return add(std::move(name), LambdaLayer{function});
  }

  /// The number of layers.
  std::size_t size() const { return list_->members.size(); }

  /// The layer at a position; `at<Linear>(0)` gives it as its own type.
  /// Throws if there is none, or it is of another type.
  template <std::derived_from<Layer> L = Layer>
  const L& at(std::size_t position) const {
    const auto* layer = dynamic_cast<const L*>(&layer_at(position));
    if (layer == nullptr)
      throw Error{"Sequential: layer " + std::to_string(position) + " is of another type"};
    return *layer;
  }
  template <std::derived_from<Layer> L = Layer>
  L& at(std::size_t position) {
    return const_cast<L&>(std::as_const(*this).at<L>(position));
  }

  Tensor forward(const Tensor& x) const override;
  void visit(Visitor& visitor) override;

 private:
  friend void detail::unshare(Module& copy, const Module& original);
  friend class BatchNormTools;
  class FusingPass;

  struct Member {
    std::string name;
    std::shared_ptr<Layer> layer;
    std::shared_ptr<Layer> (*copy)(const Layer&);
  };

  struct List {
    std::vector<Member> members;
    std::unordered_set<std::string> names;
  };

  Sequential& append(Member member);
  const Layer& layer_at(std::size_t position) const;

  /// Makes a layer, or the list and all its layers, objects that no other list has.
  Layer& unshare_layer(std::size_t position);
  void unshare_list();

  std::shared_ptr<List> list_ = std::make_shared<List>();
};

/// The optional part of a Residual.
struct ResidualOptions {
  Sequential shortcut{};
};

/// body(x) + shortcut(x), as in `Residual{{LayerNorm{8}, Linear{8, 8}}}`. The empty shortcut is x
/// itself.
class Residual : public Layer {
 public:
  explicit Residual(const Sequential& main, const ResidualOptions& options = {})
      : body{main}, shortcut{options.shortcut} {}

  /// Throws if the two results differ in shape.
  Tensor forward(const Tensor& x) const override;
  void visit(Visitor& visitor) override;

  Sequential body;
  Sequential shortcut;
};

}  // namespace tare
