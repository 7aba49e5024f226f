// ONNX's operators for recurrent layers.
#include "onnx/operators.hpp"

namespace tare::onnx {

Operators recurrent_operators() { return {}; }

}  // namespace tare::onnx
