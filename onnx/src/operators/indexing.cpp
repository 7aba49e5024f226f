// ONNX's operators for indexing and ordering.
#include "onnx/operators.hpp"

namespace tare::onnx {

Operators indexing_operators() { return {}; }

}  // namespace tare::onnx
