// ONNX's operators for linear algebra.
#include <tare/linalg.hpp>

#include "onnx/operators.hpp"

namespace tare::onnx {

Operators linalg_operators() {
  return {{"Det", {1}, [](const Call& call) { return det(call[0]); }}};
}

}  // namespace tare::onnx
