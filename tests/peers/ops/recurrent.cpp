#include "subjects.hpp"

namespace {

// The inputs are x, then the initial state if "state" is set, then the lengths if "lengths" is. The
// results are the output and the final state, or only the one that "only" names.
template <class L>
MakeSubject of_recurrent() {
  return [](Given given) {
    const auto layer = std::make_shared<L>(
        given.integer("features"), given.integer("hidden"),
        RecurrentLayerOptions{
            .num_layers = given.integer("num_layers", 1),
            .bias = given.integer("bias", 1) != 0,
            .dropout = given.number("dropout"),
            .bidirectional = given.flag("bidirectional"),
            .layer_norm = given.flag("layer_norm"),
            .nonlinearity = given.has("nonlinearity") ? Nonlinearity::relu : Nonlinearity::tanh,
            .reset_after = given.integer("reset_after", 1) != 0});
    const bool has_state = given.flag("state");
    const bool has_lengths = given.flag("lengths");
    const std::string only = given.has("only") ? given.text("only") : "";
    constexpr bool is_lstm = std::is_same_v<L, LSTM>;
    const auto call = [=](In x) {
      if (only == "output" && x.size() == 1) return Tensors{(*layer)(x[0])};
      RecurrentInputs inputs;
      if (has_state) inputs.state = {x[1], is_lstm ? x[2] : Tensor{}};
      if (has_lengths) inputs.lengths = x.back();
      const auto [y, state] = (*layer)(x[0], inputs);
      if (!only.empty()) return Tensors{only == "h" ? state.h : y};
      return is_lstm ? Tensors{y, state.h, state.c} : Tensors{y, state.h};
    };
    return Subject{call, layer};
  };
}

}  // namespace

Subjects recurrent_subjects() {
  return {
      {"RNN", of_recurrent<RNN>()}, {"GRU", of_recurrent<GRU>()}, {"LSTM", of_recurrent<LSTM>()}};
}
