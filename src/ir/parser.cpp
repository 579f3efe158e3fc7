#include "ir/parser.h"

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <map>
#include <set>

#include "support/error.h"

namespace wick {
namespace {

constexpr size_t kLongestQuote = 40;

/// A piece of the text that is safe to show on a terminal.
std::string quote(std::string_view piece) {
  std::string shown = "'";
  for (const unsigned char letter : piece.substr(0, kLongestQuote)) {
    const bool is_plain = letter >= ' ' && letter <= '~';
    shown += is_plain ? text(letter)
                      : text("\\x", std::hex, std::setfill('0'), std::setw(2), int{letter});
  }
  return shown + (piece.size() > kLongestQuote ? "...'" : "'");
}

bool is_space(char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; }

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source) {}

  Graph parse() && {
    if (source_.size() > kMostTextBytes)
      fail("the text is longer than the limit of ", kMostTextBytes >> 20, " MiB");
    while (position_ < source_.size()) {
      if (peek() == '%') {
        parse_node();
      } else if (peek() != '\n' && peek() != '#') {
        parse_output();
      }
      if (accept('#')) position_ = std::min(source_.find('\n', position_), source_.size());
      expect('\n');
    }
    return std::move(graph_);
  }

 private:
  template <typename... Parts>
  [[noreturn]] void error(const Parts&... parts) const {
    const std::string_view before = source_.substr(0, token_);
    fail("line ", std::count(before.begin(), before.end(), '\n') + 1, ", column ",
         token_ - before.rfind('\n'), ": ", parts...);
  }

  /// The next character that is no space. The end of the text reads as the end of a line.
  char peek() {
    while (position_ < source_.size() && is_space(source_[position_])) ++position_;
    token_ = position_;
    return position_ < source_.size() ? source_[position_] : '\n';
  }

  bool accept(char wanted) {
    if (peek() != wanted) return false;
    ++position_;
    return true;
  }

  void expect(char wanted) {
    if (!accept(wanted))
      error("expected ", wanted == '\n' ? "the end of the line" : text('\'', wanted, '\''));
  }

  std::string_view word() {
    if (peek() == '\n') error("the line ends too soon");
    position_ = std::min(source_.find_first_of(" \t\r\n:=[],%#", position_), source_.size());
    return source_.substr(token_, position_ - token_);
  }

  template <typename Number>
  Number number() {
    const std::string_view digits = word();
    Number value{};
    const auto [end, status] = std::from_chars(digits.begin(), digits.end(), value);
    if (status == std::errc::result_out_of_range) error("the number is out of range");
    if (status != std::errc() || end != digits.end()) error("expected a number");
    return value;
  }

  template <typename Enum, typename Names>
  Enum named(const Names& names, std::string_view name, const char* what) const {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) error("unknown ", what, ' ', quote(name));
    return static_cast<Enum>(found - names.begin());
  }

  Shape list() {
    Shape items;
    expect('[');
    while (!accept(']')) {
      if (!items.empty()) expect(',');
      const auto item = number<int64_t>();
      if (item > kMostElements || item < -kMostElements)
        error("the number is past the limit of ", kMostElements);
      items.emplace_back(item);
    }
    return items;
  }

  Shape shape() {
    peek();
    const size_t start = token_;
    Shape extents = list();
    token_ = start;
    if (count(extents) > kMostAxes) error("the shape is past the limit of ", kMostAxes, " axes");
    double elements = 1;
    for (const Extent& extent : extents) {
      if (extent < 0) error("the shape has a negative extent");
      elements *= static_cast<double>(std::max<int64_t>(extent.hint(), 1));
    }
    if (elements > kMostElements)
      error("the shape is past the limit of ", kMostElements, " elements");
    return extents;
  }

  /// Of a storage, a parameter, an instruction or the like.
  int index() {
    const int value = number<int>();
    if (value < 0) error("expected a number that is not negative");
    return value;
  }

  Literal literal(DType dtype) {
    if (is_float(dtype)) return Literal::real(dtype, number<double>());
    const auto value = number<int64_t>();
    const Literal result = Literal::integer(dtype, value);
    if (result.bits != value) error("the number is out of range for ", dtype);
    return result;
  }

  int use() {
    expect('%');
    const auto found = ids_.find(word());
    if (found == ids_.end()) error("this value is not defined above");
    return found->second;
  }

  void parse_operation(Node& node) {
    const std::string_view name = word();
    const auto* const found = std::ranges::find(kOpTraits, name, &OpTraits::name);
    node.op = found == kOpTraits.end() ? Op::Arith : found->op;
    if (node.op == Op::Update) node.immediate = peek() != '%';
    if (node.op == Op::Arith || node.combines()) {
      node.arith = named<Arith>(kArithNames, node.combines() ? word() : name, "operation");
    }
  }

  void parse_node() {
    expect('%');
    if (count(graph_.nodes) == kMostValues)
      error("the graph is past the limit of ", kMostValues, " values");
    const std::string_view name = word();
    if (name.empty()) error("expected a name");
    if (ids_.contains(name)) error(quote(text('%', name)), " is defined twice");
    expect(':');
    Node node;
    node.dtype = named<DType>(kDTypeNames, word(), "type");
    node.shape = shape();
    expect('=');
    peek();
    const size_t operation = token_;
    parse_operation(node);
    const OpTraits& traits = traits_of(node.op);
    if (traits.has(OpTraits::kNumbered)) node.immediate = index();
    for (int bit = 0; bit < count(traits.keywords); ++bit) {
      const std::string_view keyword = traits.keywords[bit];
      if (keyword.empty() || peek() != keyword[0]) continue;
      if (word() != keyword) error("expected '", keyword, "' or an operand");
      node.immediate |= 1 << bit;
    }
    if (node.op == Op::Constant) node.immediate = literal(node.dtype).bits;
    while (peek() == '%') node.operands.push_back(use());
    for (const std::string_view attribute : traits.attributes()) {
      if (peek() == '\n' || word() != attribute) error("expected the attribute '", attribute, "'");
      expect('=');
      node.attributes.push_back(attribute == "shape" ? shape() : list());
    }
    if (peek() != '\n' && peek() != '#') error("expected the end of the line");
    token_ = operation;
    ids_[name] = add(std::move(node));
  }

  void limit_products(const Node& node) const {
    Shape factors = joined(node.attribute("stride"), node.attribute("dilation"));
    factors.push_back(numel(node.shape));
    for (const int operand : node.operands) factors.push_back(numel(graph_.nodes[operand].shape));
    std::sort(factors.rbegin(), factors.rend());
    if (factors[0] > 0 && factors[1] > kLargestProduct / factors[0])
      error("two of its sizes, strides or dilations multiply past the limit of ", kLargestProduct);
  }

  int add(Node node) {
    const int id = graph_.add(std::move(node)).id();
    try {
      verify_node(graph_, id);
    } catch (const Error& broken) {
      const std::string_view message = broken.what();
      error(message.substr(message.find("the rule is")));
    }
    const Node& added = graph_.nodes[id];
    if (added.op == Op::Convolution || added.op == Op::Correlation) limit_products(added);
    const bool nests = added.op == Op::View || added.op == Op::Pad;
    nesting_.push_back(nests ? nesting_[added.operands[0]] + 1 : 0);
    if (nesting_.back() > kDeepestNesting)
      error("views and pads are nested past the limit of ", kDeepestNesting);
    return id;
  }

  void parse_output() {
    const std::string_view keyword = word();
    if (keyword != "output" && keyword != "overwrite")
      error("expected a value, 'output' or 'overwrite'");
    const int storage = index();
    if (!written_.insert(storage).second) error("storage ", storage, " is written twice");
    graph_.outputs.push_back({storage, use(), keyword == "overwrite"});
    if (peek() == '\n' || peek() == '#') return;
    if (word() != "transposed") error("expected 'transposed' or the end of the line");
    expect('=');
    graph_.outputs.back().transposed = shape();
    if (graph_.outputs.back().transposed.size() != 2) error("expected rows and columns");
  }

  std::string_view source_;
  size_t position_ = 0;
  size_t token_ = 0;  // Where the token that an error is about starts.
  std::map<std::string_view, int> ids_;
  std::vector<int> nesting_;  // By node.
  std::set<int> written_;
  Graph graph_;
};

}  // namespace

Graph parse_graph(std::string_view source) { return Parser(source).parse(); }

}  // namespace wick
