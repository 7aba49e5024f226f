// Going through a module and everything inside it.
#pragma once

#include <functional>
#include <string>
#include <tare/formats.hpp>
#include <tare/module.hpp>

namespace tare {

/// A module comes before those inside it; the root's path is empty.
void for_each_module(Module& root,
                     const std::function<void(const std::string& path, Module&)>& body);

/// Weights and buffers; a tied one comes under each of its paths.
void for_each_slot(Module& root,
                   const std::function<void(const std::string& path, Parameter&)>& body);

/// `visit` only shows members, so code that changes none may call it on a const module.
inline Module& for_reading(const Module& module) { return const_cast<Module&>(module); }

/// Puts a module in eval mode for a scope, and then each module inside back in the mode it had.
class EvalMode {
 public:
  explicit EvalMode(Module& root);
  EvalMode(const EvalMode&) = delete;
  EvalMode& operator=(const EvalMode&) = delete;
  ~EvalMode();

 private:
  std::vector<std::pair<Module*, bool>> modes_;  // outer ones first
};

/// Told of each layer's result on this thread, while it is set.
inline thread_local const std::function<void(const Layer&, const Tensor&)>* layer_observer =
    nullptr;

/// `load_state_dict`, where `source` starts the message of a mismatch.
void restore_state(Module& module, const std::map<std::string, Array>& state,
                   const std::string& source);

}  // namespace tare
