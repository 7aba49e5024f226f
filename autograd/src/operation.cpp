#include "operation.hpp"

#include <utility>

#include "lib/fail.hpp"

namespace tare {

Operation::Operation(std::string_view op, std::span<const Tensor> given, std::span<Tensor> results,
                     Rule&& backward, RecordOptions&& settings, Id oldest_tape)
    : name{op},
      rule{std::move(backward)},
      tape_began{oldest_tape},
      operands_{given.size() + results.size()},
      input_count_{given.size()} {
  if (!rule) fail("{}: record was given no backward rule", name);
  const Saves saves = settings.saves;
  if (!settings.attributes.empty() || settings.definition || !settings.fills_unused_dy)
    options_ = std::make_unique<const RecordOptions>(std::move(settings));
  for (const Tensor& x : given) add(x, saves == Saves::inputs || saves == Saves::both);
  for (Tensor& y : results) {
    if (is_floating(y.dtype())) Identity::renew(y);
    add(y, saves == Saves::output || saves == Saves::both);
  }
}

const RecordOptions& Operation::options() const {
  static const auto* const none = new RecordOptions;
  return options_ ? *options_ : *none;
}

void Operation::add(const Tensor& x, bool saves) {
  if (x.rank() > 0 && (shapes_.empty() || shapes_.back() != x.shape()))
    shapes_.push_back(x.shape());
  operands_.append([&] {
    return Operand{Identity::of(x), saves ? Buffers::of(Identity::value_of(x)) : Buffers::Buffer{},
                   x.rank() > 0 ? static_cast<std::int32_t>(shapes_.size()) - 1 : -1, x.dtype(),
                   x.defined()};
  });
}

}  // namespace tare
