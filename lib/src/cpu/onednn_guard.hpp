#pragma once

namespace tare::raw {

/// To be asked before oneDNN is called, which crashes if it cannot allocate, or once its statics
/// are destroyed. False at exit, and where a cap on the address space leaves no room for its code
/// and for each thread's buffers. A call must also be made inside a `Team`.
bool may_call_onednn();

bool onednn_has_bf16_instructions();

}  // namespace tare::raw
