#include <iostream>
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "lib/text.hpp"
#include "train/run_files.hpp"

namespace tare::command {

int predict(const Predict& flags, bool json) {
  const LoadedModel loaded = load_model(RunFiles{flags.folder}.model);
  const Preparation& preparation = loaded.preparation;
  const TensorDataset examples = preparation.examples(flags.data, flags.read);
  const DataLegend legend = examples.legend();
  const bool are_files = legend.row_name && !legend.row_text;
  const bool is_list = preparation.is_regression() && preparation.outputs() > 1;

  Index row = 0;
  for (const Batch& batch :
       examples.batches(64, {.layout = default_layout, .dtype = loaded.dtype})) {
    for (const std::string& answer : preparation.answers(loaded.model(batch.inputs))) {
      const std::string file = are_files ? legend.row_name(row++) : "";
      if (!json) {
        std::cout << (are_files ? printable(file) + '\t' : "") << printable(answer) << '\n';
        continue;
      }
      using Json = nlohmann::ordered_json;
      Json line{{"prediction", preparation.answers_are_numbers()
                                   ? Json::parse(is_list ? "[" + answer + "]" : answer)
                                   : Json(answer)}};
      if (are_files) line["file"] = file;
      std::cout << line.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
    }
  }
  return 0;
}

}  // namespace tare::command
