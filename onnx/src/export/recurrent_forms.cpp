// The ONNX forms of the recurrent layers.
#include "translation.hpp"

namespace tare::onnx {

Forms recurrent_forms() { return {}; }

}  // namespace tare::onnx
