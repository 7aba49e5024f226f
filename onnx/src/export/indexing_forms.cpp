// The ONNX forms of indexing, ordering and einsum.
#include "translation.hpp"

namespace tare::onnx {

Forms indexing_forms() { return {}; }

}  // namespace tare::onnx
