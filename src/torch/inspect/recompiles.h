// Notices a program that is compiled again and again, and warns of it.
#pragma once

#include "device/observer.h"
#include "inspect/history.h"

namespace wick::bridge {

/// Adds a new program to the process's history. Call it under the device lock.
Change note_new_program(const Compilation& compilation);

}  // namespace wick::bridge
