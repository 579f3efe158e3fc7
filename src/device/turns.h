// Work that lets go of the device lock half-way, and how to keep other such work out.
// Use it all under the lock. Each constructor may wait.
#pragma once

namespace wick {

/// While one lives, the device's state depends on this thread to go on. A `fork` waits for all.
/// Its end is announced as a change.
class Errand {
 public:
  Errand();
  ~Errand();
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;

  static bool is_any_under_way();
  /// Waits for those of other threads, and holds back new ones until `resume`.
  static void pause();
  static void resume();
};

/// An errand that one thread at a time may be on, such as a run that changes the process's
/// settings, or that a tool watches. Other errands go on meanwhile.
class SoleTurn {
 public:
  SoleTurn();
  ~SoleTurn();
  SoleTurn(const SoleTurn&) = delete;
  SoleTurn& operator=(const SoleTurn&) = delete;

 private:
  Errand errand_;
};

}  // namespace wick
