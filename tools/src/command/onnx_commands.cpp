// tare run and tare export.
#include <iostream>
#include <nlohmann/json.hpp>
#include <tare/formats.hpp>

#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "tensor_files.hpp"
#include "tools/onnx_models.hpp"
#include "train/run_files.hpp"

namespace tare::command {

int run_onnx(const RunOnnx& flags, bool json) {
  require_other_file(flags.output, flags.model);
  require_other_file(flags.output, flags.inputs);
  std::map<std::string, Array> inputs;
  if (lowered(flags.inputs).ends_with(".npy")) {
    inputs[""] = read_npy(flags.inputs);
  } else {
    for (const auto& [name, x] : read_tensors(flags.inputs)) inputs[name] = x.value();
  }
  const std::map<std::string, Array> outputs = run_model(flags.model, inputs);
  print_outputs(write_tensors({outputs.begin(), outputs.end()}, flags.output), json);
  return 0;
}

int export_onnx(const ExportOnnx& flags, bool json) {
  const RunFiles run{flags.folder};
  for (const auto& file : {run.model, run.checkpoint, run.metrics, run.report, run.graph}) {
    if (std::error_code error; std::filesystem::equivalent(flags.output, file, error))
      fail("{}: the output would replace a file of the run; name another", flags.output);
  }
  if (std::error_code error; !flags.overwrite && std::filesystem::exists(flags.output, error))
    fail("{}: it is already there; name another -o, or add --overwrite", flags.output);
  const ExportedRun exported = export_run(flags.folder, flags.output);
  std::cerr << "saved " << printable(flags.output) << ": " << exported.about;
  if (json) {
    std::cout << nlohmann::ordered_json{{"file", printable(flags.output)},
                                        {"opset", exported.opset},
                                        {"needs_preparation", exported.needs_preparation}}
              << '\n';
  }
  return 0;
}

}  // namespace tare::command
