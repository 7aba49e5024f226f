#pragma once

#include <concepts>
#include <filesystem>
#include <string_view>
#include <tare/parameter.hpp>
#include <typeinfo>

namespace tare {

class Module;

/// What `Module::visit` shows its members to. An empty Parameter is passed over.
class Visitor {
 public:
  virtual ~Visitor() = default;
  virtual void operator()(std::string_view name, Parameter& parameter) = 0;
  virtual void operator()(std::string_view name, Module& module) = 0;
};

/// Something with parameters. It lists its members in `visit`; the rest follows from that. A copy
/// shares its weights, and `clone` makes new ones.
class Module {
 public:
  virtual ~Module() = default;

  /// Shows each parameter and each module inside to `visitor`, under its name.
  virtual void visit(Visitor& /*visitor*/) {}

  /// The weights under their paths, frozen ones included; a tied one is listed once.
  /// Throws if two have the same path.
  Parameters parameters() const;

  /// The running statistics and other buffers, likewise.
  Parameters buffers() const;

  /// Sets the mode of this module and all inside it. A new one is training.
  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  /// Converts the floating parameters and buffers, for copies too; running statistics stay f32 or
  /// wider. Throws unless `dtype` is floating.
  void to(DType dtype);

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;

 private:
  bool training_ = true;
};

/// A module that maps one tensor to one.
class Layer : public Module {
 public:
  /// What the layer computes.
  virtual Tensor forward(const Tensor& x) const = 0;

  /// Calls `forward`. An Error from a layer inside gains that layer's path.
  Tensor operator()(const Tensor& x) const;
};

namespace detail {
void require_whole(const char* op, const Module& module, const std::type_info& type);
void unshare(Module& copy, const Module& original);
}  // namespace detail

/// A copy with parameters and buffers of its own; tied ones stay tied.
/// Throws if M is only a base class of the module, or if it holds a member through a pointer that
/// copies share.
template <std::derived_from<Module> M>
M clone(const M& module) {
  detail::require_whole("clone", module, typeid(M));
  M copy = module;
  detail::unshare(copy, module);
  return copy;
}

/// Writes the weights and buffers as safetensors, under the names that PyTorch would give them.
void save(const Module& module, const std::filesystem::path& path);

/// Reads them back, converting between floating dtypes. If any is missing, extra or of another
/// shape, it throws, names them all and changes nothing.
void load(Module& module, const std::filesystem::path& path);

}  // namespace tare
