#include "export/programs.h"

#include <cmath>

#include "cpu/passes/pipeline.h"
#include "support/error.h"

namespace wick::exporting {
namespace {

constexpr int kMostPrograms = 48;
constexpr int64_t kMostSearchSteps = 20000;
// Tiles suit sizes whose product is up to this many times smaller or larger than what they were
// chosen for.
constexpr double kTuningRatio = 6;
constexpr int kMostTunings = 5;
constexpr double kLadderStep = 1.25;
// With so much arithmetic for each byte of packed weights, and in all, larger sizes want the same
// tiles.
constexpr double kAmpleOperationsPerByte = 64;
constexpr double kAmpleCycles = 1e6;
// The teams that get plans, unless that of the exporting process is near.
constexpr std::array kTeams = {2, 8, 32};

double volume_of(const Words& sizes) {
  double volume = 1;
  for (const int64_t size : sizes) volume *= static_cast<double>(std::max<int64_t>(size, 1));
  return volume;
}

std::vector<int> teams_beside(int own) {
  std::vector<int> teams = {own};
  std::ranges::copy_if(kTeams, std::back_inserter(teams),
                       [&](int team) { return team > 2 * own || own > 2 * team; });
  return teams;
}

/// For each of the model's conditions, what holds where it fails.
Guards failures_of(const Source& source, Algebra& algebra) {
  std::vector<Polynomial> numbers;
  for (const format::Number& number : source.model.numbers) {
    const format::Operation operation = number.operation();
    numbers.push_back(operation == format::Operation::Constant ? number.a()
                      : operation == format::Operation::Size
                          ? algebra.size(static_cast<int>(number.a()))
                          : algebra.apply(operation, numbers[number.a()], numbers[number.b()]));
  }
  Guards failures;
  for (const auto& condition : source.model.conditions)
    failures.push_back({numbers[condition->number], Guard::Relation::Zero});
  return failures;
}

/// Without the smallest sizes, if the conditions rule them out. They would hinder most proofs.
Box tightened(Box box, const Source& source) {
  Algebra algebra(box);
  const Guards failures = failures_of(source, algebra);
  for (int size = 0; size < count(box); ++size) {
    const auto rules_out_lowest = [&](const Guard& failure) {
      return algebra.sizes_in(failure.polynomial) == std::set{size} &&
             algebra.value(failure.polynomial, Words(box.size(), box[size].lowest)) == 0;
    };
    while (box[size].lowest < box[size].highest && std::ranges::any_of(failures, rules_out_lowest))
      ++box[size].lowest;
  }
  return box;
}

/// A recipe runs once for all sizes, so none may depend on them.
Graph keep_only_constants(const Graph& graph, Symbols& symbols) {
  const auto is_constant = [&](const Shape& extents) {
    return std::ranges::all_of(extents,
                               [&](const Extent& each) { return symbols.is_constant(each); });
  };
  std::vector<bool> varies;
  for (const Node& node : graph.nodes) {
    varies.push_back(
        !is_constant(node.shape) || !std::ranges::all_of(node.attributes, is_constant) ||
        std::ranges::any_of(node.operands, [&](int operand) { return varies[operand]; }));
  }
  return rewrite(graph, [&](Graph& into, int id, Values operands) {
    Node node = graph.nodes[id];
    if (node.op == Op::Keep && varies[id]) {
      node.op = Op::Copy;
      operands.resize(1);
    }
    return into.add(node, operands);
  });
}

class FamilyCompiler {
 public:
  FamilyCompiler(const Family& family, const Workshop& workshop)
      : family_(family),
        workshop_(workshop),
        source_(workshop.source),
        prover_(family.refusal.empty() ? tightened(family.box, source_) : family.box) {}

  std::vector<std::unique_ptr<format::ProgramT>> compile() && {
    if (!family_.refusal.empty()) {
      programs_.push_back(std::make_unique<format::ProgramT>());
      programs_[0]->refusal = family_.refusal;
      programs_[0]->volume = 1;
      programs_[0]->guards = numbers_of({});
      return std::move(programs_);
    }
    for (const Guard& failure : failures_of(source_, prover_.algebra)) served_.push_back({failure});
    if (const std::optional<Words> first = next_gap()) add_program(*first);
    climb_ladder();
    while (const std::optional<Words> gap = next_gap()) {
      if (count(programs_) == kMostPrograms) {
        fail("some operator of the model needs a program for each size, such as ",
             source_.describe(*gap), ". Leave that size static, or give it a range of at most ",
             kMostPrograms / 2, " values.");
      }
      add_program(*gap);
    }
    return std::move(programs_);
  }

 private:
  struct Tuning {
    Guards guards;
    double volume;
    /// Whether it is as good for any larger sizes.
    bool is_ample;
  };

  std::optional<Words> next_gap() const {
    Coverage coverage = find_gap(prover_.algebra, served_, source_.example(), kMostSearchSteps);
    if (!coverage.is_complete && !coverage.gap) {
      fail(
          "could not show that the programs serve all the dynamic sizes. Give each `Dim` a `max`, "
          "or a smaller one.");
    }
    return std::move(coverage.gap);
  }

  bool has_tuning_for(const Words& sizes) const {
    const double volume = volume_of(sizes);
    return std::ranges::any_of(tunings_, [&](const Tuning& tuning) {
      return tuning.volume < kTuningRatio * volume &&
             (tuning.is_ample || volume < kTuningRatio * tuning.volume) &&
             std::ranges::all_of(tuning.guards, [&](const Guard& guard) {
               return guard.holds_for(prover_.algebra.value(guard.polynomial, sizes));
             });
    });
  }

  /// Goes from the box's lowest corner to its highest.
  void climb_ladder() {
    if (std::ranges::count(family_.box, 0, &Range::highest) > 0) return;
    Words sizes, top;
    for (const Range& range : family_.box) top.push_back(range.highest);
    for (double scale = 1.5; sizes != top && count(tunings_) <= kMostTunings;
         scale *= kLadderStep) {
      sizes.clear();
      for (const auto [lowest, highest, step] : prover_.algebra.box())
        sizes.push_back(
            std::llround(std::min<double>(scale * static_cast<double>(lowest), highest)));
      if (source_.allows(sizes) && !has_tuning_for(sizes)) add_program(sizes);
    }
  }

  /// With those that keep a program within its family.
  std::vector<uint32_t> numbers_of(Guards guards) const {
    for (int size = 0; size < count(family_.box); ++size) {
      const Polynomial own = Polynomial::term({size});
      guards.push_back({own - family_.box[size].lowest, Guard::Relation::NotNegative});
      guards.push_back({family_.box[size].highest - own, Guard::Relation::NotNegative});
    }
    std::vector<uint32_t> numbers;
    for (const Guard& guard : guards)
      numbers.push_back(workshop_.numbers.add(guard, prover_.algebra));
    return numbers;
  }

  Schedule schedule_of(Graph graph, Symbols& symbols, const Words& sizes) const {
    for (const Node& node : graph.nodes) {
      if (node.op == Op::Library)
        fail(node.origin, " needs PyTorch's kernel for ", source_.describe(sizes));
    }
    verify_portable(graph);
    StorageFacts facts{std::vector(source_.first_weight(), true), {}, workshop_.may_assume};
    for (const Weight& weight : source_.weights) facts.changing.push_back(weight.is_written);
    graph = run_passes(std::move(graph),
                       joined(portable_passes(), cpu_passes(workshop_.target, facts)));
    graph = remove_dead_code(keep_only_constants(graph, symbols));
    verify(graph);
    return make_schedule(graph);
  }

  void add_program(const Words& sizes) {
    Symbols symbols(prover_, sizes, workshop_.numbers);
    Lowered lowered = family_.lower(symbols.extents_of(family_.formulas));
    const Schedule schedule = schedule_of(std::move(lowered.graph), symbols, sizes);
    const bool sizes_vary =
        std::ranges::any_of(family_.box, [](Range range) { return range.lowest < range.highest; });
    auto [program, cycles, operations] = workshop_.writer.write(
        schedule, {}, symbols, teams_beside(workshop_.target.cores), sizes_vary);

    const Words replay = symbols.values();
    double packed_bytes = 0;
    for (format::Buffer& buffer : program->buffers) {
      if (buffer.role() != format::Role::Derived) continue;
      const int recipe =
          workshop_.recipes.add(schedule.recipes[buffer.index()], replay, workshop_.target);
      buffer.mutate_index(recipe);
      packed_bytes += static_cast<double>(workshop_.recipes[recipe].bytes);
    }
    for (const auto& [number, is_real, factor, exponent] : lowered.scalars)
      program->parameters.emplace_back(symbols.number_of(number), is_real, factor, exponent);
    for (const Shape& shape : lowered.output_shapes) {
      program->outputs.emplace_back(std::make_unique<format::ShapeT>())->numbers =
          symbols.numbers_of(shape);
    }
    const Guards guards = symbols.guards();
    // The search cuts by the first guard that is undecided, and conditions are the hardest.
    served_.insert(served_.begin() + count(programs_), guards);
    program->guards = numbers_of(guards);
    program->volume = volume_of(sizes);
    tunings_.push_back(
        {guards, program->volume,
         cycles >= kAmpleCycles && operations >= kAmpleOperationsPerByte * packed_bytes});
    programs_.push_back(std::move(program));
  }

  const Family& family_;
  const Workshop& workshop_;
  const Source& source_;
  Prover prover_;
  /// By a program, or else in need of none.
  std::vector<Guards> served_;
  std::vector<Tuning> tunings_;
  std::vector<std::unique_ptr<format::ProgramT>> programs_;
};

}  // namespace

std::vector<std::unique_ptr<format::ProgramT>> programs_for(const Family& family,
                                                            const Workshop& workshop) {
  return FamilyCompiler(family, workshop).compile();
}

}  // namespace wick::exporting
