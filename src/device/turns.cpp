#include "device/turns.h"

#include "device/lock.h"

namespace wick {
namespace {

struct Turns {
  int threads_on_errands = 0;
  bool is_paused = false;
  bool is_taken = false;
};

constinit UnderDeviceLock<Turns> turns;
// Both nest.
constinit thread_local int own_errands = 0;
constinit thread_local int own_turns = 0;

}  // namespace

Errand::Errand() {
  if (own_errands == 0) {
    if (turns->is_paused) wait_until([] { return !turns->is_paused; });
    ++turns->threads_on_errands;
  }
  ++own_errands;
}

Errand::~Errand() {
  if (--own_errands == 0) --turns->threads_on_errands;
  announce_change();
}

bool Errand::is_any_under_way() { return turns->threads_on_errands > 0; }

void Errand::pause() {
  wait_until([] { return !turns->is_paused; });
  turns->is_paused = true;
  wait_until([] { return turns->threads_on_errands == (own_errands > 0 ? 1 : 0); });
}

void Errand::resume() {
  turns->is_paused = false;
  announce_change();
}

SoleTurn::SoleTurn() {
  if (own_turns == 0) wait_until([] { return !turns->is_taken; });
  turns->is_taken = true;
  ++own_turns;
}

SoleTurn::~SoleTurn() { turns->is_taken = --own_turns > 0; }

}  // namespace wick
