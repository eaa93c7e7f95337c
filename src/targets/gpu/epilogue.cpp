#include "targets/gpu/epilogue.h"

#include <algorithm>

#include "base/error.h"
#include "targets/gpu/codegen/node_printer.h"

namespace gk::gpu {
namespace {

using kir::NodeId;
using Kind = kir::Node::Kind;

class EpiloguePrinter {
 public:
  EpiloguePrinter(const kir::Plan& plan, const kir::Kernel& kernel, const EpilogueOptions& options,
                  Arguments& arguments)
      : plan_(plan),
        kernel_(kernel),
        options_(options),
        arguments_(arguments),
        nodes_(plan, kernel, Lanes::along(kernel.axes.back(), options.width), false, true, functions_,
               arguments) {
    sort_loads();
  }

  std::string print() {
    print_loads("Columns load_columns(const Args& args, int column)", "Columns", column_loads_, false);
    print_loads("Loaded load(const Args& args, const int (&at)[kRank])", "Loaded", early_loads_, true);
    print_apply();

    const auto* matmul = std::get_if<kir::Matmul>(&kernel_.anchor);
    Writer head;
    head.open("struct " + options_.name);
    head.line("static constexpr int kWidth = {}, kRank = {}, kParts = {}, kSupplied = {}, kTaken = {};",
              options_.width, kernel_.axes.size(), matmul != nullptr ? matmul->parts : 1,
              options_.supplied_loads.size(), options_.taken_stores.size());
    arguments_.declare(head);
    print_types(head);
    return head.text() + functions_.text() + "};\n";
  }

  std::int64_t column_bytes() const {
    std::size_t bytes = 0;
    for (const NodeId id : column_loads_)
      bytes += std::max<std::size_t>(2, size_of(plan_.buffers[kernel_.nodes[id].buffer].type));
    return static_cast<std::int64_t>(bytes);
  }

 private:
  /// Finds the loads that need nothing from the anchor.
  void sort_loads() {
    const auto prerequisites = prerequisites_of(kernel_);
    const auto& supplied = options_.supplied_loads;
    std::vector<bool> late;
    for (NodeId id = 0; id < kernel_.nodes.size(); ++id) {
      const kir::Node& node = kernel_.nodes[id];
      late.push_back(
          node.kind == Kind::anchor || std::count(supplied.begin(), supplied.end(), id) != 0 ||
          std::any_of(prerequisites[id].begin(), prerequisites[id].end(), [&](NodeId p) { return late[p]; }));
      if (node.kind != Kind::load || late[id]) continue;
      const bool by_column =
          plan_.buffers[node.buffer].is_constant() && prerequisites[id].empty() &&
          std::none_of(kernel_.axes.begin(), kernel_.axes.end() - 1, [&](const kir::Axis& axis) {
            return !axis.variable.is_constant() && node.expr.contains(axis.variable);
          });
      (by_column ? column_loads_ : early_loads_).push_back(id);
    }
  }

  void print_types(Writer& writer) const {
    const auto print_members = [&](const std::vector<NodeId>& loads) {
      for (const NodeId id : loads) writer.line("{} node{};", nodes_.raw_type(id), id);
    };
    writer.open("struct Columns");
    print_members(column_loads_);
    writer.close("};");
    writer.open("struct Loaded");
    print_members(early_loads_);
    for (std::size_t i = 0; i < options_.supplied_loads.size(); ++i) {
      const kir::BufferId buffer = kernel_.nodes[options_.supplied_loads[i]].buffer;
      writer.line("Vec<{}, kWidth> supplied{};", stored_type(plan_.buffers[buffer].type), i);
    }
    writer.close("};");
    writer.open("struct Taken");
    for (std::size_t i = 0; i < options_.taken_stores.size(); ++i) {
      const kir::BufferId buffer = kernel_.stores[options_.taken_stores[i]].buffer;
      writer.line("Vec<{}, kWidth> taken{};", stored_type(plan_.buffers[buffer].type), i);
    }
    writer.close("};");
  }

  void define_position(bool has_rows) {
    IndexPrinter& indices = nodes_.indices();
    if (has_rows) {
      for (std::size_t i = 0; i + 1 < kernel_.axes.size(); ++i)
        indices.define(kernel_.axes[i].variable, format("at[{}]", i));
      functions_.add("const int column = at[kRank - 1];");
    }
    indices.define(nodes_.lanes().group.variable, "UIndex(column) / kWidth");
    if (nodes_.lanes().ragged)
      functions_.line("const int count = int({}) - column;", indices.print(kernel_.axes.back().extent));
  }

  void print_loads(std::string_view signature, std::string_view type, const std::vector<NodeId>& loads,
                   bool has_rows) {
    nodes_.block(format("static GK_DEVICE {}", signature), [&] {
      functions_.line("{} result;", type);
      if (!loads.empty()) define_position(has_rows);
      for (const NodeId id : loads) {
        functions_.line("result.node{} = {};", id, nodes_.read(id));
        nodes_.supply(id, format("result.node{}", id));
      }
      functions_.add("return result;");
    });
  }

  void print_apply() {
    const std::string_view signature =
        "static GK_DEVICE Taken apply(const Args& args, const int (&at)[kRank], const Columns& columns, "
        "const Loaded& loaded, const float (&anchor)[kParts][kWidth])";
    nodes_.block(signature, [&] {
      define_position(true);
      for (const NodeId id : column_loads_) nodes_.supply(id, format("columns.node{}", id));
      for (const NodeId id : early_loads_) nodes_.supply(id, format("loaded.node{}", id));
      for (std::size_t i = 0; i < options_.supplied_loads.size(); ++i) {
        const NodeId id = options_.supplied_loads[i];
        nodes_.supply(id, format("loaded.supplied{}{}", i, nodes_.varies(id) ? "" : "[0]"));
      }
      for (NodeId id = 0; id < kernel_.nodes.size(); ++id) {
        if (kernel_.nodes[id].kind == Kind::bind_index) nodes_.value(id);
      }
      functions_.add("Taken result;");
      const auto& taken = options_.taken_stores;
      for (std::size_t i = 0; i < kernel_.stores.size(); ++i) {
        const auto position = std::find(taken.begin(), taken.end(), i);
        if (position == taken.end() || options_.writes_taken) nodes_.write(kernel_.stores[i], true);
        if (position != taken.end()) {
          functions_.line("result.taken{} = {};", position - taken.begin(),
                          nodes_.stored_vector(kernel_.stores[i]));
        }
      }
      functions_.add("return result;");
    });
  }

  const kir::Plan& plan_;
  const kir::Kernel& kernel_;
  const EpilogueOptions& options_;
  Arguments& arguments_;
  Writer functions_{1};
  NodePrinter nodes_;
  std::vector<NodeId> column_loads_;
  std::vector<NodeId> early_loads_;
};

}  // namespace

struct Epilogue::State {
  Arguments arguments;
  std::string text;
  std::int64_t column_bytes = 0;
};

Epilogue::Epilogue(const kir::Plan& plan, const kir::Kernel& kernel, const EpilogueOptions& options) {
  GK_ASSERT(!kernel.axes.empty());
  auto state = std::make_shared<State>(State{Arguments(plan), {}});
  EpiloguePrinter printer(plan, kernel, options, state->arguments);
  state->text = printer.print();
  state->column_bytes = printer.column_bytes();
  state_ = std::move(state);
}

const std::string& Epilogue::text() const { return state_->text; }

std::int64_t Epilogue::column_bytes() const { return state_->column_bytes; }

void Epilogue::append_arguments(Launch& launch, const runtime::Frame& frame) const {
  state_->arguments.append(launch, frame);
}

}  // namespace gk::gpu
