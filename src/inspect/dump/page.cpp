#include "inspect/dump/page.h"

#include "inspect/dump/json.h"
#include "page_template.h"

namespace wick::dump {
namespace {

constexpr std::string_view kPlaceholder = "PROGRAM_AS_JSON";

std::string buffer_json(const Outline::Buffer& buffer) {
  return json::object({{"name", json::string(buffer.name)},
                       {"place", json::string(buffer.place)},
                       {"layout", json::string(buffer.layout)},
                       {"bytes", text(buffer.bytes)},
                       {"offset", text(buffer.offset)},
                       {"first", text(buffer.first)},
                       {"last", text(buffer.last)}});
}

std::string use_json(const Outline::Use& use) {
  return json::object({{"buffer", text(use.buffer)},
                       {"writes", text(use.writes)},
                       {"isWhole", text(use.is_whole)},
                       {"view", json::string(use.view)}});
}

std::string step_json(const Outline::Step& step) {
  return json::object({{"name", json::string(step.name)},
                       {"kind", json::string(step.kind)},
                       {"isRecipe", text(step.is_recipe)},
                       {"operators", json::array(step.operators, json::string)},
                       {"formula", json::string(step.formula)},
                       {"uses", json::array(step.uses, use_json)},
                       {"kernel", text(step.kernel)},
                       {"extents", json::array(step.extents, text<int64_t>)},
                       {"tasks", text(step.tasks)},
                       {"threads", text(step.threads)},
                       {"operations", text(step.operations)}});
}

std::string kernel_json(const Outline::Kernel& kernel) { return json::string(kernel.name); }

}  // namespace

std::string draw_page(std::string_view title, const Outline& outline,
                      const std::vector<std::string>& stages) {
  const std::string program = json::object({{"title", json::string(title)},
                                            {"isa", json::string(outline.machine.target.isa)},
                                            {"threads", text(outline.machine.threads)},
                                            {"operators", text(outline.operators)},
                                            {"arenaBytes", text(outline.arena_bytes)},
                                            {"stages", json::array(stages, json::string)},
                                            {"kernels", json::array(outline.kernels, kernel_json)},
                                            {"buffers", json::array(outline.buffers, buffer_json)},
                                            {"steps", json::array(outline.steps, step_json)}});
  std::string page = kPageTemplate;
  return page.replace(page.find(kPlaceholder), kPlaceholder.size(), program);
}

}  // namespace wick::dump
