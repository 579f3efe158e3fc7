// The text files of a dump that no other printer writes.
#pragma once

#include "inspect/dump/outline.h"

namespace wick::dump {

/// The storages, then one line for each recorded call.
std::string list_trace(const Trace& trace);

/// Each step with its kernel, and what it reads and writes.
std::string list_steps(const Outline& outline);

/// Each buffer with its place and its lifetime.
std::string list_memory(const Outline& outline);

}  // namespace wick::dump
