#include "lib/fail.hpp"
#include "tools/onnx_models.hpp"

namespace tare {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const fs::path& path) {
  fail(
      "{}: this tare was built without ONNX; install libonnx-dev and libprotobuf-dev, and build it "
      "again",
      path.string());
}

}  // namespace

Sequential import_model(const fs::path& path, const ModelSpec& /*spec*/, Layout /*layout*/,
                        OnnxUse /*use*/) {
  refuse(path);
}
std::string self_contained_model(const fs::path& path) { refuse(path); }
std::map<std::string, Array> run_model(const fs::path& path,
                                       const std::map<std::string, Array>& /*inputs*/) {
  refuse(path);
}
ExportedRun export_run(const fs::path& /*folder*/, const fs::path& path) { refuse(path); }

}  // namespace tare
