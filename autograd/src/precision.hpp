#pragma once

namespace tare {

/// Whether this thread is in a `MixedPrecision` scope that casts.
bool is_mixed_precision();

}  // namespace tare
