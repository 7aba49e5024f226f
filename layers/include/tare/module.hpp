#pragma once

#include <atomic>
#include <concepts>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tare/check.hpp>
#include <tare/parameter.hpp>
#include <typeinfo>
#include <utility>
#include <vector>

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
/// is the same module: it shares the weights, the buffers and the mode. `clone` makes a new one.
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

  /// Sets the mode of this module and all inside it, for copies too. A new one is training.
  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return *training_; }

  /// Freezes or thaws all its weights, for copies too. Tapes pass over frozen ones.
  void set_trainable(bool trainable);

  /// Converts the floating parameters and buffers, for copies too; running statistics stay f32 or
  /// wider. Throws unless `dtype` is floating.
  void to(DType dtype);

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;

 private:
  friend struct ModuleMode;
  std::shared_ptr<std::atomic<bool>> training_ = std::make_shared<std::atomic<bool>>(true);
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

/// A copy with parameters, buffers and a mode of its own; tied ones stay tied.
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
/// shape, or if tied names hold different values, it throws, names them all and changes nothing.
void load(Module& module, const std::filesystem::path& path);

/// The same two on bytes in memory.
std::vector<std::byte> save_to_bytes(const Module& module);
void load_from_bytes(Module& module, std::span<const std::byte> bytes);

/// The weights and buffers by path. Later training does not change it.
using StateDict = std::map<std::string, Array>;

/// Reads the state, and sets it as `load` does.
StateDict state_dict(const Module& module);
void load_state_dict(Module& module, const StateDict& state);

/// How a state that was saved from another model is made to fit. A pattern matches a key that is
/// the pattern, or that starts with it and a dot; `*` stands for any text, as in "blocks.*.mask".
struct LoadStateOptions {
  /// Patterns of keys that are not loaded, by their old or new names. Such weights of the module
  /// stay as they are.
  std::vector<std::string> skip{};
  /// Pairs of a pattern and what replaces it, with each `*` kept: `{{"module", ""}}` removes a
  /// prefix, and `{{"", "encoder"}}` adds one. A key takes the first pair that matches.
  std::vector<std::pair<std::string, std::string>> rename{};
  bool allow_missing = false;  ///< Weights that the state lacks stay as they are.
  bool allow_extra = false;    ///< Keys that the module lacks are ignored.
};

/// The keys that were not loaded under their own names. Each list is sorted.
struct LoadReport {
  std::vector<std::string> skipped{};
  std::vector<std::pair<std::string, std::string>>
      renamed{};  ///< From the state's to the module's.
  std::vector<std::string> missing{};
  std::vector<std::string> extra{};
};

/// Prints a line for each key.
std::ostream& operator<<(std::ostream& out, const LoadReport& report);

/// Loads with keys skipped or renamed, as in `load(model, path, {.skip = {"fc"}})`. They also
/// throw, and change nothing, if a pattern matches no key or two keys get one name.
LoadReport load(Module& module, const std::filesystem::path& path, const LoadStateOptions& options);
LoadReport load_from_bytes(Module& module, std::span<const std::byte> bytes,
                           const LoadStateOptions& options);
LoadReport load_state_dict(Module& module, const StateDict& state, const LoadStateOptions& options);

/// Checks the gradients of a floating x, and of every trainable parameter under its path, at the
/// present values and at moved ones. Throws if `forward` reads a trainable parameter that `visit`
/// leaves out; so does the next, of a Layer.
GradientCheck check_gradients(const Layer& layer, const Tensor& x,
                              const CheckOptions& options = {});

/// Checks those of every trainable parameter, for what `function` computes with the module.
GradientCheck check_gradients(const Module& module, const std::function<Tensor()>& function,
                              const CheckOptions& options = {});

/// The parameters that are usually spared weight decay: the norm layers', the recurrent layers'
/// biases and norms, and all named "...bias".
Parameters norms_and_biases(const Module& module);

}  // namespace tare
