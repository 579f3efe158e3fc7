#include "cpu/passes/pipeline.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/error.h"

namespace wick {
namespace {

/// The text of the pass's live result. It starts with a line break, as the raw strings below do.
std::string after(const std::function<Graph(const Graph&)>& pass, std::string_view source) {
  const Graph result = remove_dead_code(pass(parse_graph(source)));
  verify(result);
  return text('\n', result);
}

Graph pack(const Graph& graph) { return pack_contractions(graph, target_named("avx2")); }
Graph keep_unwritten(const Graph& graph) { return keep_invariants(graph); }
Graph optimize_for_avx2(const Graph& graph) { return optimize(graph, target_named("avx2")); }

TEST(RemoveDeadCode, KeepsEffects) {
  EXPECT_EQ(after(remove_dead_code, R"(
%x: bool[] = input 0
%unused: bool[] = xor %x %x
%check: bool[] = check %x
)"),
            R"(
%0: bool[] = input 0
%1: bool[] = check %0
)");
}

TEST(NarrowUpdates, PassesAnUpdateOfAViewOnToItsSource) {
  EXPECT_EQ(after(narrow_updates, R"(
%x: f32[40] = input 0
%new: f32[2] = input 1
%half: f32[20] = view %x strides=[2] offset=[1]
%changed: f32[20] = update add %half %new shape=[2] strides=[3] offset=[4]
%written: f32[40] = update %x %changed shape=[20] strides=[2] offset=[1]
overwrite 0 %written
)"),
            R"(
%0: f32[40] = input 0
%1: f32[2] = input 1
%2: f32[40] = update add %0 %1 shape=[2] strides=[6] offset=[9]
overwrite 0 %2
)");
}

TEST(NarrowUpdates, DropsAWriteBackOnlyIfItHoldsAllThatChanged) {
  const auto updates_left = [](int offset) {
    const Graph graph = parse_graph(text(R"(
%x: f32[40] = input 0
%new: f32[2] = input 1
%changed: f32[40] = update %x %new shape=[2] strides=[1] offset=[)",
                                         offset, R"(]
%block: f32[2,3] = view %changed strides=[10,1] offset=[12]
%written: f32[40] = update %x %block shape=[2,3] strides=[10,1] offset=[12]
overwrite 0 %written
)"));
    return std::ranges::count(remove_dead_code(narrow_updates(graph)).nodes, Op::Update, &Node::op);
  };
  for (int offset = 0; offset < 39; ++offset) {
    const bool is_inside = offset == 12 || offset == 13 || offset == 22 || offset == 23;
    EXPECT_EQ(updates_left(offset), is_inside ? 1 : 2) << offset;
  }
}

TEST(DetachReaders, CopiesWhatIsReadDuringOrAfterAWrite) {
  EXPECT_EQ(after(detach_readers, R"(
%x: f32[40] = input 0
%first: f32[4] = view %x strides=[1] offset=[0]
%second: f32[4] = view %x strides=[1] offset=[4]
%sum: f32[4] = add %first %second
%written: f32[40] = update %x %sum shape=[4] strides=[1] offset=[4]
%old: f32[3,4] = view %x strides=[0,1] offset=[4]
overwrite 0 %written
output 1 %old
)"),
            R"(
%0: f32[40] = input 0
%1: f32[4] = view %0 strides=[1] offset=[0]
%2: f32[4] = copy stored %1
%3: f32[4] = view %0 strides=[1] offset=[4]
%4: f32[4] = add %2 %3
%5: f32[1,4] = view %0 strides=[0,1] offset=[4]
%6: f32[1,4] = copy stored %5
%7: f32[3,4] = view %6 strides=[0,1] offset=[0]
%8: f32[40] = update %0 %4 shape=[4] strides=[1] offset=[4]
overwrite 0 %8
output 1 %7
)");
}

TEST(Simplify, FoldsViewsAndSharesEqualNodes) {
  EXPECT_EQ(after(simplify, R"(
%x: f32[2,3] = input 0
%t: f32[3,2] = view %x strides=[1,3] offset=[0]
%back: f32[2,3] = view %t strides=[1,2] offset=[0]
%a: f32[2,3] = exp %x
%b: f32[2,3] = exp %back
%sum: f32[2,3] = add %a %b
output 1 %sum
)"),
            R"(
%0: f32[2,3] = input 0
%1: f32[2,3] = exp %0
%2: f32[2,3] = add %1 %1
output 1 %2
)");
}

TEST(Simplify, DropsTimesOneButNotPlusZero) {
  EXPECT_EQ(after(simplify, R"(
%x: f32[4] = input 0
%integer: i64[] = constant 1
%one: f32[] = cast %integer
%ones: f32[4] = view %one strides=[0] offset=[0]
%zero: f32[] = constant 0
%product: f32[4] = mul %ones %x
%sum: f32[4] = add %product %zero
output 1 %sum
)"),
            R"(
%0: f32[4] = input 0
%1: f32[] = constant 0
%2: f32[4] = add %0 %1
output 1 %2
)");
}

TEST(Simplify, LeavesNoEmptyOperand) {
  EXPECT_EQ(after(simplify, R"(
%none: f32[2,0] = input 0
%max: f32[2,1] = reduce max %none axes=[1]
%joined: f32[2,1] = concat %none %max axis=[1]
output 1 %joined
)"),
            R"(
%0: f32[] = constant -inf
%1: f32[2,1] = view %0 strides=[0,0] offset=[0]
output 1 %1
)");
}

TEST(GroupHeads, SharesOnlyHeadsThatKeyAndValueBothRepeat) {
  const auto key_heads = [](std::string_view value_strides) {
    const Graph graph = remove_dead_code(group_heads(parse_graph(text(R"(
%query: f32[1,6,1,1,8] = input 0
%cache: f32[240] = input 1
%scale: f32[] = constant 1
%repeated: f32[2,3,5,8] = view %cache strides=[40,0,8,1] offset=[0]
%key: f32[1,6,5,8] = view %repeated strides=[0,40,8,1] offset=[0]
%other: f32[2,3,5,8] = view %cache strides=[)",
                                                                      value_strides, R"(] offset=[0]
%value: f32[1,6,5,8] = view %other strides=[0,40,8,1] offset=[0]
%result: f32[54] = attention 0 %query %key %value %scale
output 2 %result
)"))));
    verify(graph);
    return graph.nodes[graph.nodes.back().operands[1]].shape[1].hint();
  };
  EXPECT_EQ(key_heads("40,0,8,1"), 2);
  EXPECT_EQ(key_heads("0,40,8,1"), 6);
}

TEST(PackContractions, PadsTheColumnsToWholePanels) {
  EXPECT_EQ(after(pack, R"(
%a: f32[5,7] = input 0
%b: f32[7,30] = input 1
%c: f32[5,30] = matmul %a %b
output 2 %c
)"),
            R"(
%0: f32[5,7] = input 0
%1: f32[7,30] = input 1
%2: f32[] = constant 0
%3: f32[1,7,30] = view %1 strides=[0,30,1] offset=[0]
%4: f32[1,7,32] = pad %3 %2 before=[0,0,0]
%5: f32[1,2,7,16] = view %4 strides=[0,16,32,1] offset=[0]
%6: f32[1,2,7,16] = keep %5 %1
%7: f32[5,2,7,16] = view %6 strides=[0,112,16,1] offset=[0]
%8: f32[5,30] = contract %0 %7
output 2 %8
)");
}

TEST(PackContractions, MakesOneColumnAReduction) {
  EXPECT_EQ(after(pack, R"(
%a: f32[5,7] = input 0
%b: f32[7,1] = input 1
%c: f32[5,1] = matmul %a %b
output 2 %c
)"),
            R"(
%0: f32[5,7] = input 0
%1: f32[7,1] = input 1
%2: f32[5,7] = view %1 strides=[0,1] offset=[0]
%3: f32[5,7] = mul %0 %2
%4: f32[5,1] = reduce add %3 axes=[1]
output 2 %4
)");
}

TEST(PropagateLayout, MovesATransposeToTheResult) {
  EXPECT_EQ(after(propagate_layout, R"(
%x: f32[2,3,4] = input 0
%t: f32[2,4,3] = view %x strides=[12,1,4] offset=[0]
%e: f32[2,4,3] = exp %t
%s: f32[1,4,3] = reduce add %e axes=[0]
output 1 %s
)"),
            R"(
%0: f32[2,3,4] = input 0
%1: f32[2,3,4] = exp %0
%2: f32[1,3,4] = reduce add %1 axes=[0]
%3: f32[1,4,3] = view %2 strides=[0,1,4] offset=[0]
output 1 %3
)");
}

TEST(PropagateLayout, LeavesNoTransposeBetweenConvolutions) {
  EXPECT_EQ(after(optimize_for_avx2, R"(
%x: f32[1,16,9] = input 0
%w: f32[16,16,3] = input 1
%first: f32[1,16,7] = convolution %x %w stride=[1] dilation=[1]
%active: f32[1,16,7] = tanh %first
%second: f32[1,16,5] = convolution %active %w stride=[1] dilation=[1]
output 2 %second
)"),
            R"(
%0: f32[1,16,9] = input 0
%1: f32[16,16,3] = input 1
%2: f32[1,9,16] = view %0 strides=[0,1,9] offset=[0]
%3: f32[1,9,16] = copy %2
%4: f32[1,7,1,3,16] = view %3 strides=[0,16,0,16,1] offset=[0]
%5: f32[1,1,1,1,3,16,16] = view %1 strides=[0,0,0,0,1,3,48] offset=[0]
%6: f32[1,1,1,1,3,16,16] = keep %5
%7: f32[1,7,1,1,48,16] = view %6 strides=[0,0,0,0,16,1] offset=[0]
%8: f32[1,7,1,16] = contract %4 %7
%9: f32[1,7,16] = view %8 strides=[0,16,1] offset=[0]
%10: f32[1,7,16] = tanh %9
%11: f32[1,5,1,3,16] = view %10 strides=[0,16,0,16,1] offset=[0]
%12: f32[1,5,1,1,48,16] = view %6 strides=[0,0,0,0,16,1] offset=[0]
%13: f32[1,5,1,16] = contract %11 %12
%14: f32[1,16,5] = view %13 strides=[0,1,16] offset=[0]
output 2 %14
)");
}

TEST(SplitReductions, CutsOnlyASumWithFewResults) {
  EXPECT_EQ(after([](const Graph& graph) { return split_reductions(graph, 1); }, R"(
%x: f32[64,1024] = input 0
%rows: f32[64,1] = reduce add %x axes=[1]
%y: f32[65536] = input 1
%all: f32[1] = reduce max %y axes=[0]
output 2 %rows
output 3 %all
)"),
            R"(
%0: f32[64,1024] = input 0
%1: f32[64,1] = reduce add %0 axes=[1]
%2: f32[65536] = input 1
%3: f32[64,1024] = view %2 strides=[1024,1] offset=[0]
%4: f32[64,1] = reduce max %3 axes=[1]
%5: f32[1,1] = reduce max %4 axes=[0]
%6: f32[1] = view %5 strides=[0] offset=[0]
output 2 %1
output 3 %6
)");
}

TEST(KeepInvariants, KeepsABroadcastScale) {
  EXPECT_EQ(after(keep_unwritten, R"(
%variance: f32[3] = input 0
%scale: f32[3] = sqrt %variance
%wide: f32[8,3] = view %scale strides=[0,1] offset=[0]
output 1 %wide
)"),
            R"(
%0: f32[3] = input 0
%1: f32[3] = sqrt %0
%2: f32[3] = keep %1
%3: f32[8,3] = view %2 strides=[0,1] offset=[0]
output 1 %3
)");
}

TEST(KeepInvariants, KeepsNothingOfAStorageThatIsWritten) {
  EXPECT_EQ(after(keep_unwritten, R"(
%weight: f32[3] = input 0
%packed: f32[3] = keep %weight
%next: f32[3] = neg %packed
overwrite 0 %next
)"),
            R"(
%0: f32[3] = input 0
%1: f32[3] = copy %0
%2: f32[3] = neg %1
overwrite 0 %2
)");
}

}  // namespace
}  // namespace wick
