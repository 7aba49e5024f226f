// A small run with every kind of part that a checkpoint can hold. The stored files were written
// from it, so it must stay as it is.
#pragma once

#include <tare/tare.hpp>

struct EveryPart {
  tare::Sequential model{tare::Linear{2, 3}, tare::BatchNorm{3}, tare::Linear{3, 1}};
  tare::SGD sgd{model.at(0).parameters(), {.learning_rate = 0.05, .momentum = 0.9}};
  tare::RMSprop rmsprop{model.at(1).parameters(), {.momentum = 0.5}};
  tare::AdamW adamw{model.at(2).parameters()};
  tare::MovingAverage average{model.parameters(), 0.5};
  tare::Generator generator{5};
  tare::Index step = 0;
  double loss = 0;
  std::string note;
  tare::StateDict best;

  EveryPart() { model.to(tare::DType::f64); }

  tare::Checkpoint checkpoint() {
    tare::Checkpoint all;
    all.add("model", model).add("sgd", sgd).add("rmsprop", rmsprop).add("adamw", adamw);
    all.add("average", average).add("generator", generator).add("step", step).add("loss", loss);
    return all.add("note", note).add("best", best);
  }

  void train_until(tare::Index last) {
    for (; step < last; ++step) {
      const tare::Tensor x = tare::randn({8, 2}, tare::DType::f64, generator);
      tare::Tape tape;
      const tare::Tensor error = tare::mse_loss(model(x), tare::sum(x, {1}, {.keepdim = true}));
      const tare::Gradients gradients = tape.gradient(error, model.parameters());
      sgd.step(gradients);
      rmsprop.step(gradients);
      adamw.set_learning_rate(adamw.learning_rate() * 2);
      adamw.step(gradients);
      average.update();
      loss = error.item();
      note += "é";
      if (step == 1) best = tare::state_dict(model);
    }
  }
};
