#include "../export_cases.hpp"

void add_recurrent_cases(Cases& cases) {
  const Shape sequences{5, 6, 3};
  cases.add("rnn", RNN{3, 4, {.bidirectional = true}}, sequences);
  cases.add("rnn_relu", RNN{3, 4, {.bias = false, .nonlinearity = Nonlinearity::relu}}, sequences);
  cases.add("gru", Sequential{GRU{3, 4, {.num_layers = 2, .dropout = 0.5}}, Linear{4, 2}},
            sequences);
  cases.add("gru_reset_before", GRU{3, 4, {.reset_after = false}}, sequences);
  cases.add("lstm", LSTM{3, 4, {.num_layers = 2, .bidirectional = true}}, sequences);

  // The states go in and out with the batch first, so that the batch size can be free.
  const auto with_state = [](const Recurrent& layer, const Tensors& x) {
    const bool is_lstm = x.size() == 4;
    const auto [y, state] =
        layer(x[0], {{transpose(x[2], 0, 1), is_lstm ? transpose(x[3], 0, 1) : Tensor{}}, x[1]});
    Tensors results{y, transpose(state.h, 0, 1)};
    if (is_lstm) results.push_back(transpose(state.c, 0, 1));
    return results;
  };
  Tensors inputs{randn(sequences), tensor({6, 3, 0, 1, 4}), randn({5, 2, 4})};
  cases.add("rnn_lengths", RNN{3, 4, {.bidirectional = true}}, inputs, with_state);
  cases.add("gru_lengths", GRU{3, 4, {.bidirectional = true}}, inputs, with_state);
  inputs.push_back(randn({5, 2, 4}));
  cases.add("lstm_lengths", LSTM{3, 4, {.bidirectional = true}}, inputs, with_state);
}
