#pragma once

namespace tare {

/// For each thread of a team of `size` to call as it works. While they must share their cores with
/// other work, idle threads sleep and do not spin. No result depends on it.
void watch_for_contention(int size);

}  // namespace tare
