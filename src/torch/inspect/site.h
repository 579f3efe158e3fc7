// The line of Python that led to the device.
#pragma once

#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace torch {
struct CapturedTraceback;
}

namespace wick::bridge {

/// A Python stack, which is cheap to take. Null if it is not known.
using Site = std::shared_ptr<torch::CapturedTraceback>;
/// File, line and function. The file is empty if it is not known.
using SourceLine = std::tuple<std::string, int64_t, std::string>;

// These take Python's lock, so call them outside the device's.

Site current_site();
/// For each site, its innermost frame outside PyTorch and wick.
std::vector<SourceLine> source_lines(const std::vector<Site>& sites);

/// Frames in these folders are not the user's.
void skip_frames_in(std::vector<std::string> folders);

}  // namespace wick::bridge
