// Compiles that nobody waits for. Use these under the device lock.
#pragma once

#include <functional>

#include "runtime/team.h"

namespace wick {

/// It is called, or else dropped, under the device lock, and must not throw.
using BackgroundTask = std::function<void(Team&)>;

/// Tasks run in order, on half as many threads as `source` has. Returns false if too many are
/// waiting, or the system refuses a thread.
bool run_in_background(Team& source, const BackgroundTask& task);
void wait_for_background();
/// Drops the tasks that have not begun, waits for the other, and ends the threads.
void stop_background();
/// Has this thread do so before it ends the process, which must not destroy LLVM under a compile.
void stop_background_at_exit();

}  // namespace wick
