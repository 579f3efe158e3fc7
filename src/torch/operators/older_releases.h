// Holds the device to CPU's behaviour where only an older release of PyTorch would part them.
#pragma once

namespace torch {
class Library;
}

namespace wick::bridge {

void register_for_older_releases(torch::Library& above_autograd);

}  // namespace wick::bridge
