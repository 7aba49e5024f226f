// Finding the members that a module's `visit` leaves out.
#pragma once

#include <optional>
#include <tare/module.hpp>
#include <unordered_set>

#include "autograd/identity.hpp"
#include "autograd/parameter_observer.hpp"

namespace tare {

/// While it lives, `report` is told of what the model's own layers use on this thread and the model
/// does not list.
class UnlistedParameters {
 public:
  /// A trainable parameter; or else, with an empty one, a layer that misses the model's mode.
  using Report = std::function<void(const Parameter&, std::string_view what)>;

  UnlistedParameters(const Module& model, Report report);
  UnlistedParameters(const UnlistedParameters&) = delete;
  UnlistedParameters& operator=(const UnlistedParameters&) = delete;
  ~UnlistedParameters() { current = outer_; }

  /// The scope of any layer's `forward`.
  class Forward {
   public:
    explicit Forward(const Layer& layer) {
      if (current != nullptr) begin(layer);
    }

   private:
    void begin(const Layer& layer);
    std::optional<ParameterObserver> observer_;
  };

 private:
  static inline thread_local const UnlistedParameters* current = nullptr;

  const Module& model_;
  std::unordered_set<const Module*> modules_;
  std::unordered_set<const void*> modes_;
  std::unordered_set<Id> listed_;
  Report report_;
  const UnlistedParameters* outer_;
};

/// A report that throws, in the name of `op`.
UnlistedParameters::Report refusal_by(const char* op);

}  // namespace tare
