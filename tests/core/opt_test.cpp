#include "opt/opt.h"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

namespace wick {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kTwiceTheSame = R"(
%x: f32[2] = input 0
%a: f32[2] = exp %x
%b: f32[2] = exp %x
%sum: f32[2] = add %a %b
output 1 %sum
)";

/// The exit status, a space, and all that the command printed.
std::string opt(const std::vector<std::string_view>& arguments, const std::string& input = "") {
  std::istringstream in(input);
  std::ostringstream printed;
  const int status = run_opt(arguments, in, printed, printed);
  return std::to_string(status) + ' ' + printed.str();
}

TEST(Opt, RunsOnlyTheNamedPasses) {
  EXPECT_EQ(opt({"--passes=simplify"}, kTwiceTheSame), R"(0 %0: f32[2] = input 0
%1: f32[2] = exp %0
%2: f32[2] = add %1 %1
output 1 %2
)");
  EXPECT_THAT(opt({"-"}, kTwiceTheSame), HasSubstr("%3: f32[2] = add %1 %2"));
}

TEST(Opt, PrintsAfterEachPass) {
  EXPECT_THAT(opt({"--each", "--passes=remove_dead_code,simplify"}, kTwiceTheSame),
              testing::MatchesRegex("0 # after remove_dead_code\n.*add %1 %2\n.*"
                                    "# after simplify\n.*add %1 %1\noutput 1 %2\n"));
}

TEST(Opt, PacksForTheNamedInstructionSet) {
  const std::string product = R"(
%a: f32[64,64] = input 0
%b: f32[64,64] = input 1
%c: f32[64,64] = matmul %a %b
output 2 %c
)";
  const std::string narrow = opt({"--passes=all", "--isa=sse2"}, product);
  EXPECT_THAT(narrow, HasSubstr("= contract"));
  EXPECT_NE(narrow, opt({"--passes=all", "--isa=avx512"}, product));
}

TEST(Opt, ForecastsAPlan) {
  const std::string products = R"(
%a: f32[512,512] = input 0
%b: f32[512,512] = input 1
%c: f32[512,512] = matmul %a %b
%d: f32[512,512] = matmul %c %b
output 2 %d
)";
  EXPECT_THAT(opt({"--threads=1", "--isa=neon"}, products),
              testing::MatchesRegex("0 threads: 1\nkernels: 2\nbarriers: 0\nwork: [0-9]+ cycles\n"
                                    "critical path: .*efficiency: 100%\n"));
  EXPECT_THAT(opt({"--threads=16", "--isa=avx2"}, products),
              testing::MatchesRegex(
                  ".*barriers: 2\n.*efficiency: [89].%\n.* 16 .*contract .512,512,512.\n"));
  for (const char* wrong : {"--threads=0", "--threads=", "--threads=4x", "--threads=99999999999"})
    EXPECT_THAT(opt({wrong}), HasSubstr("2 wick-opt: --threads must be a number from 1 to"));
}

TEST(Opt, PassesSurviveGraphsThatNoLoweringMakes) {
  const std::string no_axes =
      "%0: f32[4] = input 0\n%1: f32[4] = reduce add %0 axes=[]\noutput 1 %1\n";
  EXPECT_EQ(opt({"--passes=split_reductions"}, no_axes), "0 " + no_axes);
  const std::string empty = R"(%0: f32[2,4,5] = input 0
%1: f32[2,0,3] = input 1
%2: f32[0,4,1] = correlation %0 %1 stride=[2] dilation=[1]
output 2 %2
)";
  EXPECT_EQ(opt({"--passes=pack_contractions"}, empty), "0 " + empty);
  EXPECT_THAT(
      opt({"--passes=all"}, R"(%x: f32[1,1,1099511627776] = input 0
%w: f32[1,1,549755813888] = input 1
%y: f32[1,1,549755813889] = convolution %x %w stride=[1] dilation=[1]
)"),
      HasSubstr(
          "line 3, column 29: two of its sizes, strides or dilations multiply past the limit"));
}

TEST(Opt, NamesTheFileLineAndColumn) {
  const std::string path = testing::TempDir() + "wick-opt-test.txt";
  std::ofstream(path) << "%x: f32[2] = input 0\r\n\t%y: f32[3] = neg %x\r\n";
  EXPECT_EQ(opt({path}), "1 wick-opt: " + path +
                             ": line 2, column 15: the rule is that operands have the result's "
                             "shape or are scalars\n");
  std::remove(path.c_str());
  EXPECT_EQ(opt({path}), "1 wick-opt: " + path + ": cannot be read: No such file or directory\n");
  EXPECT_EQ(opt({"."}), "1 wick-opt: .: cannot be read: Is a directory\n");
}

TEST(Opt, RefusesAnEndlessStream) {
  EXPECT_EQ(opt({"/dev/zero"}),
            "1 wick-opt: /dev/zero: the text is longer than the limit of 64 MiB\n");
}

TEST(Opt, ExplainsItsArguments) {
  EXPECT_THAT(opt({"--help"}), testing::MatchesRegex("0 usage: .*propagate_layout.*"));
  EXPECT_THAT(opt({"--passes=fold"}),
              StartsWith("2 wick-opt: unknown pass 'fold'; the passes are simplify, "));
  EXPECT_THAT(opt({"--isa=mmx"}), StartsWith("2 wick-opt: unknown instruction set 'mmx'"));
  EXPECT_EQ(opt({"-O2"}), "2 wick-opt: unknown option '-O2'; --help lists the options\n");
  EXPECT_EQ(opt({"a", "b"}), "2 wick-opt: expected one file, but got 'a' and 'b'\n");
}

}  // namespace
}  // namespace wick
