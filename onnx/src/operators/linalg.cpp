// ONNX's operators for linear algebra.
#include "onnx/operators.hpp"

namespace tare::onnx {

Operators linalg_operators() { return {}; }

}  // namespace tare::onnx
