// The ONNX forms of linear algebra.
#include "translation.hpp"

namespace tare::onnx {

Forms linalg_forms() { return {}; }

}  // namespace tare::onnx
