// Whatever only watches a tape: tracing, NaN detection, profiling, the read watch, a check's trial.
#pragma once

#include <span>
#include <string_view>
#include <tare/parameter.hpp>
#include <tare/record.hpp>

namespace tare {

class Operation;
struct Entry;

/// Is told of each op, and of each step of a backward pass. One that belongs to a tape hears of
/// ops while that tape records, and of that tape's backward passes.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  /// An op, with or without a gradient, as `record` was given it.
  struct Op {
    std::string_view name;
    std::span<const Tensor> inputs;
    std::span<Tensor> outputs;
  };

  /// No tape has the op yet, and the outputs may be replaced.
  virtual void before_record(const Op& /*op*/) {}
  /// `recorded` is null if no tape took it.
  virtual void after_record(const Op& /*op*/, const Attributes& /*attributes*/,
                            Operation* /*recorded*/) {}
  virtual void after_watch(const Tensor& /*x*/) {}
  /// The rule of an op on another tape has run, and this tape has recorded it.
  virtual void after_rule(const Operation& /*operation*/, const Tensors& /*contributions*/) {}
  /// C++ code reads x's elements, with a call such as "item()".
  virtual void before_read(const Array& /*x*/, const char* /*call*/) {}
  /// A buffer is about to be refilled. Only a thread's observers are told.
  virtual void before_refill(const Parameter& /*buffer*/) {}

  virtual void before_pass(const Tensor& /*y*/, const Tensor& /*dy*/) {}
  /// The entry's rule gave `contribution` to an input, whose gradient so far is `total`.
  virtual void after_contribution(const Entry& /*entry*/, std::size_t /*input*/,
                                  const Tensor& /*contribution*/, const Tensor& /*total*/) {}
  virtual void after_entry(const Entry& /*entry*/) {}

  /// Whether it must see each contribution whole, and each sum as an op, so none is made in place.
  virtual bool needs_contributions() const { return false; }
  /// Whether a gradient that has lost a term is wanted, instead of an error.
  virtual bool allows_gaps() const { return false; }
};

/// Observes this thread and all its tapes while it lives.
class ThreadObserver : public Observer {
 public:
  ThreadObserver();
  ThreadObserver(const ThreadObserver&) = delete;
  ThreadObserver& operator=(const ThreadObserver&) = delete;
  ~ThreadObserver() override;
};

}  // namespace tare
