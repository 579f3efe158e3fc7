#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <utility>

#include "ir/parser.h"
#include "support/error.h"

namespace wick {
namespace {

using testing::HasSubstr;

std::string error_of(const std::string& source) {
  try {
    parse_graph(source);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(Parser, ReadsWhatThePrinterWrites) {
  const std::string source = R"(%0: f32[2,3] = input 0
%1: f64[] = parameter 0
%2: f32[] = constant 0.1
%3: f32[] = constant -inf
%4: i8[] = constant -128
%5: i64[2] = iota
%6: f32[3,2] = view %0 strides=[-1,3] offset=[2]
%7: f32[2] = gather %0 %5
%8: f32[2,5] = pad %0 %2 before=[0,1]
%9: f32[2,8] = concat %0 %8 axis=[1]
%10: f32[2,3] = update %0 %7 shape=[2] strides=[3] offset=[1]
%11: f32[2,3] = update add %0 %7 %5 shape=[2,3] strides=[3,1] offset=[0]
%12: f32[2,1] = reduce max %0 axes=[1]
%13: f32[2,3] = scan mul %0 axis=[0]
%14: f32[2,2] = matmul %0 %6
%15: bool[] = lt %2 %3
%16: bool[] = check %15
%17: bool[] = library 4 %0 reads=[0] writes=[] may_fail=[1]
%18: f32[6] = result 2 %17
overwrite 0 %11
output 2 %18
)";
  EXPECT_EQ(text(parse_graph(source)), source);
}

TEST(Parser, SkipsCommentsAndBlankLines) {
  EXPECT_EQ(text(parse_graph("# title\n\n  %x : f32[ 2 ] = input 0  # origin")),
            "%0: f32[2] = input 0\n");
}

TEST(Parser, ErrorsGiveLineAndColumn) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"%y: f33[2] = neg %x", "column 5: unknown type 'f33'"},
      {"%y: f32[2] = negate %x", "column 14: unknown operation 'negate'"},
      {"%y: f32[2] = neg %z", "column 19: this value is not defined above"},
      {"%x: f32[2] = neg %x", "column 2: '%x' is defined twice"},
      {"%y: f32[two] = neg %x", "column 9: expected a number"},
      {"%y: f32[2] neg %x", "column 12: expected '='"},
      {"%y: f32[2] =", "column 13: the line ends too soon"},
      {"%y: f32[2] = neg %x 1", "column 21: expected the end of the line"},
      {"%y: f32[1] = reduce add %x", "column 27: expected the attribute 'axes'"},
      {"%y: f32[9999999999999] = input 1",
       "column 9: the number is past the limit of 1099511627776"},
      {"%y: f32[0,2000000,2000000] = input 1",
       "column 8: the shape is past the limit of 1099511627776 elements"},
      {"%y: f32[-2] = input 1", "column 8: the shape has a negative extent"},
      {"%y: f32[[[2]]] = input 1", "column 9: expected a number"},
      {"%y: f32[2] = input -1", "column 20: expected a number that is not negative"},
      {"%y: f32[2] = input 99999999999", "column 20: the number is out of range"},
      {"%y: i8[] = constant 128", "column 21: the number is out of range for i8"},
      {"%: f32[2] = neg %x", "column 2: expected a name"},
      {"%y: \x1b\xff[2] = neg %x", "column 5: unknown type '\\x1b\\xff'"},
      {"return %x", "column 1: expected a value, 'output' or 'overwrite'"}};
  for (const auto& [line, message] : cases)
    EXPECT_EQ(error_of("%x: f32[2] = input 0\n" + line), "wick: line 2, " + message);
}

TEST(Parser, RefusesWhatIsPastItsLimits) {
  EXPECT_EQ(error_of(std::string(kMostTextBytes + 1, '[')),
            "wick: the text is longer than the limit of 64 MiB");
  const auto of_rank = [](int rank) {
    return text("%x: f32[", join(Words(rank, 1)), "] = input 0");
  };
  EXPECT_EQ(error_of(of_rank(kMostAxes)), "no error");
  EXPECT_EQ(error_of(of_rank(kMostAxes + 1)),
            "wick: line 1, column 8: the shape is past the limit of 64 axes");
  std::string views = "%0: f32[] = input 0\n";
  for (int id = 1; id <= kDeepestNesting + 1; ++id)
    views += text('%', id, ": f32[] = view %", id - 1, " strides=[] offset=[0]\n");
  EXPECT_EQ(error_of(views),
            "wick: line 258, column 15: views and pads are nested past the limit of 256");
}

TEST(Verifier, NamesTheNodeAndTheRule) {
  const std::string inputs = "%x: f32[2,3] = input 0\n%i: i32[2,3] = input 1\n%y: ";
  EXPECT_EQ(error_of(inputs + "f32[2,3] = add %x %i"),
            "wick: line 3, column 16: the rule is that operands have one type");
  Graph graph = parse_graph(inputs + "f32[2,3] = add %x %x");
  graph.nodes[2].operands[1] = 1;
  EXPECT_THAT([&] { verify(graph); },
              testing::ThrowsMessage<Error>(
                  "wick: invalid add at %2: the rule is that operands have one type"));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"f32[2,3] = add %x", "the right number of operands"},
      {"f32[3,2] = neg %x", "the result's shape or are scalars"},
      {"i32[2,3] = exp %i", "it takes floats"},
      {"f32[2,3] = xor %x %x", "it takes integers"},
      {"f64[2,3] = bitcast %x", "keeps the size"},
      {"f32[4] = view %x strides=[2] offset=[0]", "stays inside its source"},
      {"f32[4] = view %x strides=[-1] offset=[2]", "stays inside its source"},
      {"f32[2,3] = gather %x %i", "indices are i64"},
      {"f32[2,5] = concat %x %x axis=[1]", "the pieces add up"},
      {"f32[2,1] = reduce sub %x axes=[1]", "add, mul, min or max"},
      {"f32[2] = reduce add %x axes=[1]", "the reduced axes have extent 1"},
      {"f32[2,3] = scan add %x axis=[2]", "one of its axes"},
      {"f32[2,3] = matmul %x %x", "[batch..., m, k] times"},
      {"f32[] = check %x", "a scalar bool"}};
  for (const auto& [line, rule] : cases) EXPECT_THAT(error_of(inputs + line), HasSubstr(rule));
}

Words positions(const View& view) {
  Words result = {view.offset.hint()};
  for (int axis = 0; axis < view.rank(); ++axis) {
    for (const int64_t start : std::exchange(result, {})) {
      for (int64_t i = 0; i < view.shape[axis].hint(); ++i)
        result.push_back(start + i * view.strides[axis].hint());
    }
  }
  return result;
}

/// Its lowest position is `slack`.
View random_view(std::mt19937& random, int slack) {
  View view{{}, {}, slack};
  for (auto axes = random() % 4; axes > 0; --axes) {
    view.shape.emplace_back(1 + random() % 4);
    view.strides.emplace_back(static_cast<int64_t>(random() % 13) - 4);
    if (view.strides.back() < 0) view.offset += view.strides.back() * (1 - view.shape.back());
  }
  return view;
}

TEST(Compose, AgreesWithLookingUpEachPosition) {
  std::mt19937 random;
  int composed = 0;
  for (int trial = 0; trial < 50000; ++trial) {
    const View inner = random_view(random, trial % 3);
    const View outer = random_view(random, trial % 7);
    const Words table = positions(inner);
    const Words lookups = positions(outer);
    if (std::ranges::max(lookups) >= count(table)) continue;
    if (const std::optional<View> result = compose(outer, inner)) {
      ASSERT_EQ(positions(*result), permuted(table, lookups)) << "trial " << trial;
      ++composed;
    }
  }
  EXPECT_GT(composed, 5000);
}

TEST(Compose, SplitsAnAxisOfATransposeButCannotMergeTwo) {
  const View transposed{{6, 4}, {1, 6}, 0};
  EXPECT_EQ(compose(View::contiguous({2, 3, 4}), transposed).value().strides, (Shape{3, 1, 6}));
  EXPECT_FALSE(compose(View::contiguous({24}), transposed));
}

TEST(ShapeTape, ReplaysArithmeticWhileTheGuardsHold) {
  ShapeTape tape;
  Extent result;
  {
    const ShapeTape::Recording recording(tape);
    const Shape extents = tape.abstract({6, 4}, {6, 4});
    result = (extents[0] * extents[1] - 3) / 2;
    EXPECT_TRUE(extents[1] < extents[0]);
  }
  EXPECT_EQ(result.hint(), 10);
  EXPECT_EQ(result.in(tape.replay({9, 5}).value()), 21);
  EXPECT_FALSE(tape.replay({5, 9}));
  EXPECT_THROW(result + 1, Error);
}

TEST(ShapeTape, FixedGuardsAndHintDoesNot) {
  ShapeTape tape;
  const ShapeTape::Recording recording(tape);
  const Shape extents = tape.abstract({6, 4}, {6, 4});
  EXPECT_EQ(extents[0].fixed() + extents[1].hint(), 10);
  EXPECT_TRUE(tape.replay({6, 9}));
  EXPECT_FALSE(tape.replay({7, 4}));
}

TEST(ShapeTape, OnesAndEqualExtentsMustStaySoUnlessSeenApart) {
  ShapeTape tape;
  tape.abstract({1, 8, 8, 8}, {1, 8, 8, 5});
  EXPECT_TRUE(tape.replay({1, 3, 3, 7}));
  EXPECT_FALSE(tape.replay({1, 3, 4, 7}));
  EXPECT_FALSE(tape.replay({2, 3, 3, 7}));
}

TEST(ShapeTape, AShortcutThatAWitnessLacksIsPassedUp) {
  ShapeTape tape;
  const ShapeTape::Recording recording(tape);
  const Shape extents = tape.abstract({6, 4}, {6, 4}, {{7, 8}, {10, 2}});
  EXPECT_FALSE(coincide(extents[0] % 2, 0));
  EXPECT_FALSE(is_surely_less(extents[1], extents[0]));
  EXPECT_TRUE(coincide(extents[1] % 2, 0));
  EXPECT_TRUE(tape.replay({5, 12}));
  EXPECT_FALSE(tape.replay({5, 11}));
}

TEST(ShapeTape, AWitnessThatFailsAGuardNoLongerCounts) {
  ShapeTape tape;
  const ShapeTape::Recording recording(tape);
  const Shape extents = tape.abstract({6, 4}, {6, 4}, {{7, 8}, {10, 2}});
  EXPECT_TRUE(extents[1] < extents[0]);
  EXPECT_TRUE(coincide(extents[0] % 2, 0));
}

TEST(ShapeTape, SmallerAndLargerLeaveNoGuard) {
  ShapeTape tape;
  const ShapeTape::Recording recording(tape);
  const Shape extents = tape.abstract({6, 4}, {6, 4});
  const Extent spread = larger(extents[0], extents[1]) - smaller(extents[0], extents[1]);
  EXPECT_EQ(spread.in(tape.replay({2, 9}).value()), 7);
}

}  // namespace
}  // namespace wick
