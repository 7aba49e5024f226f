#include <iostream>
#include <tare/reductions.hpp>

#include "commands.hpp"
#include "train/sources.hpp"

namespace tare::command {

int predict(const Predict& flags, bool json) {
  const TensorDataset examples = load_examples(flags.data);
  const LoadedModel loaded = load_model(model_file(flags.folder), example_shape(examples));
  for (const Batch& batch :
       examples.batches(64, {.layout = default_layout, .dtype = loaded.dtype})) {
    for (const Index label : argmax(loaded.model(batch.inputs), 1).to_vector<Index>()) {
      std::cout << (json ? "{\"prediction\":" : "") << label << (json ? "}\n" : "\n");
    }
  }
  return 0;
}

}  // namespace tare::command
