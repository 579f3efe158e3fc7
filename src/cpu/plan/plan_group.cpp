#include <algorithm>
#include <bit>
#include <set>

#include "cpu/kernels/generators.h"
#include "cpu/plan/groups.h"
#include "cpu/schedule/bands.h"
#include "runtime/arena.h"

namespace wick {
namespace {

constexpr int kWorkspace = -1;

/// What a group's call runs.
struct Script {
  struct Address {
    int buffer;
    int64_t offset;
  };
  /// One member's part of one band. It finds each access's buffer under that access's number.
  struct Piece {
    const KernelCall* call;
    std::vector<Address> addresses;
  };

  /// By member, the lengths of its box, and the positions that its formula counts from.
  std::map<Words, KernelCall> calls;
  std::vector<std::vector<Piece>> bands;
  /// The members' own workspace comes after the inner buffers.
  int64_t inner_bytes = 0;
};

void run_bands(void* const* buffers, const int64_t* arguments, int64_t begin, int64_t end,
               void* workspace) {
  const Script& script = *std::bit_cast<const Script*>(arguments[0]);
  std::array<void*, kMostMemberAccesses> table;
  for (int64_t band = begin; band < end; ++band) {
    for (const auto& [call, addresses] : script.bands[band]) {
      // An address may lie outside its buffer, until the kernel has added its offset.
      std::ranges::transform(addresses, table.begin(), [&](Script::Address address) {
        void* const start = address.buffer == kWorkspace ? workspace : buffers[address.buffer];
        return std::bit_cast<void*>(std::bit_cast<int64_t>(start) + address.offset);
      });
      call->code->function(table.data(), call->arguments.data(), 0, call->tasks,
                           static_cast<char*>(workspace) + script.inner_bytes);
    }
  }
}

class GroupPlanner {
 public:
  GroupPlanner(const Group& group, const Schedule& schedule, const Words& replay,
               const Target& target, const RequestCode& request)
      : buffers_(schedule.buffers), target_(target), request_(request) {
    for (const Nest& member : group.members)
      members_.push_back(at_extents(member, [&](const Extent& each) { return each.in(replay); }));
    for (int position = 0; position < count(members_); ++position) {
      for (const Use& use : uses_of(members_[position])) {
        const bool is_inner = use.writes && position + 1 < count(members_);
        if (is_inner && inner_.try_emplace(use.buffer, count(lifetimes_)).second)
          lifetimes_.push_back({0, position});
        if (inner_.contains(use.buffer)) lifetimes_[inner_.at(use.buffer)].last = position;
      }
    }
  }

  KernelCall plan(int64_t band_elements, int threads) && {
    const int64_t wanted = ceil_div(Box::whole(members_.back()).volume(), band_elements);
    const Bands bands(members_.back(), std::max<int64_t>(wanted, threads), threads);
    std::vector<Band> traced;
    for (int64_t number = 0; number < bands.size(); ++number)
      traced.push_back(trace(bands[number]));
    const ArenaPlan arena = plan_arena(lifetimes_);
    script_->inner_bytes = arena.bytes;
    for (const Band& band : traced) write(band, arena.offsets);

    total_.code = std::make_shared<MachineCode>(MachineCode{run_bands, script_});
    total_.arguments = {std::bit_cast<int64_t>(script_.get())};
    total_.tasks = bands.size();
    total_.workspace_bytes += arena.bytes;
    share_among(total_, threads);
    return std::move(total_);
  }

 private:
  struct Band {
    std::vector<std::optional<Box>> boxes;  // By member.
    /// By inner buffer: the byte at which its part of the workspace begins.
    Words starts;
  };

  int64_t bytes_in(int buffer, int64_t elements) const {
    return elements * size_of(buffers_[buffer].dtype);
  }

  Band trace(const Box& last) {
    Band band{std::vector<std::optional<Box>>(members_.size()), Words(lifetimes_.size())};
    std::map<int, Interval> written;
    Needs needs;
    needs.add(members_.back(), band.boxes.back().emplace(last));
    for (int position = count(members_) - 2; position >= 0; --position) {
      const Nest& member = members_[position];
      const std::optional<Box>& box = band.boxes[position] = needs.part_of(member);
      if (!box) continue;
      needs.add(member, *box);
      for (const Term& term : member.terms) {
        if (term.kind == Term::Kind::Store)
          written[member.accesses[term.access].buffer].include(reach_of(member, term.access, *box));
      }
    }
    for (const auto& [buffer, part] : written) {
      const int inner = inner_.at(buffer);
      band.starts[inner] = bytes_in(buffer, part.first) / kAlignment * kAlignment;
      lifetimes_[inner].bytes =
          std::max(lifetimes_[inner].bytes, bytes_in(buffer, part.last + 1) - band.starts[inner]);
    }
    return band;
  }

  void write(const Band& band, const Words& places) {
    std::vector<Script::Piece>& pieces = script_->bands.emplace_back();
    for (int position = 0; position < count(members_); ++position) {
      const std::optional<Box>& box = band.boxes[position];
      if (!box) continue;
      const Nest& member = members_[position];
      Words key = joined({position}, box->lengths);
      std::vector<Script::Address> addresses;
      for (int access = 0; access < count(member.accesses); ++access) {
        const int buffer = member.accesses[access].buffer;
        const int64_t shift = shift_of(member, access, *box);
        if (buffer < 0) {
          key.push_back(shift);
          addresses.push_back({kWorkspace, 0});
        } else if (const auto inner = inner_.find(buffer); inner != inner_.end()) {
          addresses.push_back({kWorkspace, places[inner->second] - band.starts[inner->second] +
                                               bytes_in(buffer, shift)});
        } else {
          addresses.push_back({buffer, bytes_in(buffer, shift)});
        }
      }
      const auto [known, is_new] = script_->calls.try_emplace(std::move(key));
      if (is_new) known->second = plan_piece(position, *box);
      total_.cycles += known->second.cycles;
      pieces.push_back({&known->second, std::move(addresses)});
    }
  }

  KernelCall plan_piece(int position, const Box& box) {
    Nest part = narrowed(members_[position], box);
    for (int access = 0; access < count(part.accesses); ++access) {
      if (part.accesses[access].buffer >= 0) part.accesses[access].buffer = access;
    }
    const auto step = std::make_shared<const Step>(std::move(part));
    kernels::Launch launch = kernels::plan_kernel(*step, {}, {target_});
    launch.generate = [step, generate = std::move(launch.generate)] { return generate(); };
    KernelCall call = launch.call_on(1);
    call.code = request_(launch);
    total_.workspace_bytes = std::max(total_.workspace_bytes, call.workspace_bytes);
    if (counted_.insert(position).second) {
      // What neighbours repeat is not counted.
      const double times = static_cast<double>(Box::whole(members_[position]).volume()) /
                           static_cast<double>(box.volume());
      total_.operations += times * call.operations;
      total_.least_operations += times * call.least_operations;
    }
    return call;
  }

  const std::vector<Buffer>& buffers_;
  const Target& target_;
  const RequestCode& request_;
  std::vector<Nest> members_;
  std::map<int, int> inner_;  // By buffer: its place among the lifetimes.
  std::vector<Lifetime> lifetimes_;
  std::set<int> counted_;  // Members.
  std::shared_ptr<Script> script_ = std::make_shared<Script>();
  KernelCall total_;
};

}  // namespace

KernelCall plan_call(const Step& step, const Schedule& schedule, const Words& replay,
                     const kernels::Machine& machine, const RequestCode& request) {
  if (const auto* group = std::get_if<Group>(&step)) {
    return GroupPlanner(*group, schedule, replay, machine.target, request)
        .plan(group->band_elements, machine.threads);
  }
  kernels::Launch launch = kernels::plan_kernel(step, replay, machine);
  KernelCall call = launch.call_on(machine.threads);
  call.code = request(launch);
  return call;
}

}  // namespace wick
