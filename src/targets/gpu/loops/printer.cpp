#include "targets/gpu/loops/printer.h"

#include <algorithm>
#include <functional>

#include "targets/gpu/codegen/node_printer.h"

namespace gk::gpu::loops {
namespace {

using kir::NodeId;
using Kind = kir::Node::Kind;
using Team = Schedule::Team;
using NodeIds = std::vector<NodeId>;

bool uses_reduce_axes(const kir::Kernel& kernel, Expr expr) {
  return std::any_of(kernel.reduce_axes.begin(), kernel.reduce_axes.end(), [&](const kir::Axis& axis) {
    return !axis.variable.is_constant() && expr.contains(axis.variable);
  });
}

struct NodeFacts {
  bool per_element = false;  ///< Whether it varies along the reduce axes.
  int passes_before = 0;     ///< How many must have ended for it to be known.
  bool stands_alone = true;  ///< Whether it needs no other node.
};

std::vector<NodeFacts> facts_of(const kir::Kernel& kernel) {
  const auto prerequisites = prerequisites_of(kernel);
  std::vector<NodeFacts> all;
  for (NodeId id = 0; id < kernel.nodes.size(); ++id) {
    const kir::Node& node = kernel.nodes[id];
    NodeFacts facts{uses_reduce_axes(kernel, node.expr)};
    for (const NodeId needed : prerequisites[id]) {
      facts.per_element = facts.per_element || all[needed].per_element;
      facts.passes_before = std::max(facts.passes_before, all[needed].passes_before);
    }
    if (node.kind == Kind::reduce) facts = {false, facts.passes_before + 1};
    facts.stands_alone = prerequisites[id].empty();
    all.push_back(facts);
  }
  return all;
}

class KernelPrinter {
 public:
  KernelPrinter(const kir::Plan& plan, const kir::Kernel& kernel, const Schedule& schedule, bool hoists,
                Arguments& arguments)
      : plan_(plan),
        kernel_(kernel),
        schedule_(schedule),
        arguments_(arguments),
        facts_(facts_of(kernel)),
        nodes_(plan, kernel, schedule.lanes, schedule.team == Team::row, hoists, body_, arguments),
        indices_(nodes_.indices()) {}

  std::string print() {
    body_.open("GK_DEVICE void run(const Params& params)");
    body_.add("const Args& args = params.args;");
    // These kernels are short, so the next one needs the time of the one before too, to load its weights.
    body_.add("release_dependents();");
    print_item();
    print_passes("wait_for_inputs();");
    print_stores(false);
    print_stores(true);
    body_.close();

    Writer head;
    head.line("constexpr int kWidth = {};", schedule_.lanes.width);
    arguments_.declare(head);
    head.add("struct Params { SplitPasses passes; Args args; };");
    return head.text() + body_.text();
  }

  std::string print_for_crew() {
    has_crew_ = true;
    body_.add("template <class Crew>");
    body_.open("static GK_DEVICE void run(const Args& args, Crew& crew, const UIndex item)");
    body_.line("const u32 member = crew.member(), team = {};", schedule_.holding_team);
    indices_.split("item", schedule_.item_axes, false);
    print_passes("crew.wait();");
    const kir::Store& store = kernel_.stores.front();
    for_each_chunk(nodes_.inputs_of(store), [&] {
      body_.line("crew.keep(item, chunk, {});", nodes_.stored_vector(store));
      nodes_.block("if (crew.writes())", [&] { nodes_.write(store, true); });
    });
    body_.close();

    Writer head;
    head.open("struct Prologue");
    head.line("static constexpr int kWidth = {};", schedule_.lanes.width);
    arguments_.declare(head);
    return head.text() + body_.text() + "};\n";
  }

 private:
  bool is_row() const { return schedule_.team == Team::row; }

  void print_passes(std::string_view wait) {
    hold_loads(true);
    load_item_constants();
    body_.add(wait);
    hold_loads(false);
    const auto passes = reduction_passes(kernel_);
    for (std::size_t pass = 0; pass < passes.size(); ++pass) print_pass(pass, passes[pass]);
  }

  /// Defines the variables of the axes.
  void print_item() {
    arguments_.must_fit(schedule_.items());
    body_.line("const UIndex items = {};", indices_.print(schedule_.items()));
    if (schedule_.team == Team::single) {
      body_.line("const UIndex item = UIndex(blockIdx.x) * blockDim.x{} + threadIdx.x;",
                 schedule_.interleaved ? " * kWidth" : "");
      body_.add("if (item >= items) return;");
    } else {
      // Threads past the end repeat the last item, since their block's barriers need them.
      const char along = is_row() ? 'y' : 'x';
      const char across = is_row() ? 'x' : 'y';
      body_.line("const UIndex slot = UIndex(blockIdx.x) * blockDim.{0} + threadIdx.{0};", along);
      body_.add("const UIndex item = lesser(slot, items - 1);");
      body_.line("const u32 member = threadIdx.{};", across);
      body_.line("const u32 team = {};", schedule_.holding_team != 0 ? format("{}", schedule_.holding_team)
                                                                     : format("blockDim.{}", across));
    }
    if (schedule_.interleaved) {
      body_.add("int count = 0;");
      body_.add("GK_LANES count += item + l * blockDim.x < items;");
      indices_.split(indices_.declare("UIndex", "lesser(item + l * blockDim.x, items - 1)", true),
                     schedule_.item_axes, true);
      return;
    }
    indices_.split("item", schedule_.item_axes, false);
    if (schedule_.group_high != 0) {
      const kir::Axis& low = schedule_.item_axes.back();
      indices_.define(schedule_.lanes.group.variable,
                      indices_.print(schedule_.group_high * low.extent + low.variable));
    }
    if (!is_row()) print_count();
    if (schedule_.can_split()) print_turns();
  }

  /// Knowing their number, the compiler starts the loads of several turns before it waits for the first.
  void print_turns() {
    body_.add("const UIndex first = blockIdx.y * team + member, step = gridDim.y * team;");
    body_.line("const UIndex turns = ({} + step - 1 - first) / step;", indices_.print(schedule_.chunks()));
  }

  void print_count() {
    const Lanes& lanes = schedule_.lanes;
    if (!lanes.ragged) return;
    body_.line("const int count = int(lesser({}, Index(kWidth)));",
               indices_.print_signed(schedule_.lane_extent - lanes.group.variable * lanes.width));
  }

  /// Prints `body` in a loop over this thread's chunks, with the per-item nodes that `roots` need ahead of
  /// it. One that `stores` gains nothing by being unrolled, since no load can move up past a store.
  void for_each_chunk(const NodeIds& roots, const std::function<void()>& body, bool stores = false) {
    for (const NodeId id : nodes_.missing(roots)) {
      if (!facts_[id].per_element) nodes_.value(id);
    }
    arguments_.must_fit(schedule_.chunks());
    const std::string chunks = indices_.print(schedule_.chunks());
    std::string head;
    if (schedule_.holding_team != 0) {
      body_.add("#pragma unroll");
      head =
          format("for (int turn = 0; turn < {}; ++turn) if (const UIndex chunk = turn * team + member; {})",
                 schedule_.held_chunks,
                 schedule_.chunks() == schedule_.held_chunks * schedule_.holding_team ? "true"
                                                                                      : "chunk < " + chunks);
    } else if (schedule_.team == Team::single) {
      body_.line("#pragma unroll {}", window_unrolling());
      head = format("for (UIndex chunk = 0; chunk != {}; ++chunk)", chunks);
    } else {
      body_.line("#pragma unroll {}", stores ? 1 : 4);
      head = "for (UIndex chunk = first, left = turns; left != 0; --left, chunk += step)";
    }
    nodes_.block(head, [&] {
      indices_.split("chunk", schedule_.chunk_axes, false);
      if (is_row()) print_count();
      for (const NodeId id : held_) nodes_.supply(id, format("held{}[turn]", id));
      body();
    });
  }

  /// A whole small window, or a line of a larger one.
  std::int64_t window_unrolling() const {
    const std::int64_t chunks = schedule_.chunks().value();
    if (chunks <= 9) return std::max<std::int64_t>(chunks, 1);
    return std::min<std::int64_t>(schedule_.chunk_axes.back().extent.constant().value_or(1), 8);
  }

  /// The first few, which then come while the kernel before is still running.
  void load_item_constants() {
    int left = 4;
    for (NodeId id = 0; id < kernel_.nodes.size() && left > 0; ++id) {
      if (!is_constant_load(id) || facts_[id].per_element) continue;
      nodes_.supply(id, indices_.declare(nodes_.raw_type(id), nodes_.read(id), false));
      --left;
    }
  }

  bool is_constant_load(NodeId id) const {
    const kir::Node& node = kernel_.nodes[id];
    return node.kind == Kind::load && plan_.buffers[node.buffer].is_constant() && facts_[id].stands_alone;
  }

  /// Reads the row into registers. Constants come while the kernel before is still running.
  void hold_loads(bool constants) {
    if (schedule_.holding_team == 0) return;
    NodeIds loads;
    for (NodeId id = 0; id < kernel_.nodes.size(); ++id) {
      const kir::Node& node = kernel_.nodes[id];
      if (node.kind != Kind::load || !facts_[id].per_element || facts_[id].passes_before > 0) continue;
      const bool is_constant = is_constant_load(id);
      if (is_constant != constants || (is_constant && schedule_.held_chunks > 4)) continue;
      loads.push_back(id);
      body_.line("{} held{}[{}];", nodes_.raw_type(id), id, schedule_.held_chunks);
    }
    if (loads.empty()) return;
    for_each_chunk(loads, [&] {
      for (const NodeId id : loads) {
        body_.line("held{}[turn] = {};", id, nodes_.read(id));
        nodes_.supply(id, format("held{}[turn]", id));
      }
    });
    held_.insert(held_.end(), loads.begin(), loads.end());
  }

  void accumulate(const NodeIds& reductions) {
    NodeIds roots;
    for (const NodeId id : reductions) roots.push_back(kernel_.nodes[id].args[0]);
    for_each_chunk(roots, [&] {
      for (const NodeId id : reductions) {
        const kir::Node& node = kernel_.nodes[id];
        body_.line("GK_LANES {0}{1} = fn::{2}({1}, {3});",
                   is_row() && schedule_.lanes.ragged ? "if (l < count) " : "", total_of(id), node.fn,
                   nodes_.value(node.args[0]));
      }
    });
  }

  std::string total_of(NodeId reduction) const {
    return format("total{}[{}]", reduction, is_row() ? "0" : "l");
  }

  void print_pass(std::size_t pass, const NodeIds& reductions) {
    for (const NodeId id : reductions) {
      const kir::Node& node = kernel_.nodes[id];
      body_.line("Vec<{}, {}> total{};", value_type(node.type), is_row() ? "1" : "kWidth", id);
      body_.line("{}{} = {};", is_row() ? "" : "GK_LANES ", total_of(id), identity_of(node.fn, node.type));
    }
    const auto slot = [&](std::size_t i) {
      return format("{} * u64(items) + item", reductions_printed_ + i);
    };
    if (schedule_.can_split()) {
      nodes_.block(format("if (params.passes.pass > {})", pass), [&] {
        for (std::size_t i = 0; i < reductions.size(); ++i) {
          body_.line("merge_partials(total{}, params.passes, {}, member, team, {});", reductions[i], slot(i),
                     merge_of(kernel_.nodes[reductions[i]].fn));
        }
      });
      nodes_.block("else", [&] { accumulate(reductions); });
    } else {
      accumulate(reductions);
    }
    for (const NodeId id : reductions) {
      const std::string merge = merge_of(kernel_.nodes[id].fn);
      if (has_crew_) {
        body_.line("crew.reduce(total{}, {});", id, merge);
      } else if (is_row()) {
        body_.line("reduce_row(total{}, team, {});", id, merge);
      } else if (schedule_.team == Team::column) {
        body_.line("reduce_column(total{}, {});", id, merge);
      }
      nodes_.set_value(id, total_of(id));
    }
    if (schedule_.can_split()) {
      nodes_.block(format("if (params.passes.pass == {})", pass), [&] {
        body_.add("if (slot >= items || member != 0) return;");
        for (std::size_t i = 0; i < reductions.size(); ++i) {
          body_.line("partial_like(total{0}, params.passes, {1}, blockIdx.y) = total{0};", reductions[i],
                     slot(i));
        }
        body_.add("return;");
      });
    }
    reductions_printed_ += reductions.size();
  }

  /// An index that has no other use, since there is only one place to go, must still be checked.
  NodeIds bare_checks(bool per_element) const {
    NodeIds checks;
    for (NodeId id = 0; id < kernel_.nodes.size(); ++id) {
      const kir::Node& node = kernel_.nodes[id];
      if (node.kind == Kind::bind_index && facts_[id].per_element == per_element && !is_used(node.expr))
        checks.push_back(id);
    }
    return checks;
  }

  bool is_used(Expr variable) const {
    return !variable.is_constant() &&
           (std::any_of(kernel_.nodes.begin(), kernel_.nodes.end(),
                        [&](const kir::Node& node) {
                          return node.kind != Kind::bind_index && node.expr.contains(variable);
                        }) ||
            std::any_of(kernel_.stores.begin(), kernel_.stores.end(),
                        [&](const kir::Store& store) { return store.offset.contains(variable); }));
  }

  void print_stores(bool per_element) {
    std::vector<const kir::Store*> stores;
    NodeIds roots = bare_checks(per_element);
    for (const kir::Store& store : kernel_.stores) {
      if (is_per_element(kernel_, store) != per_element) continue;
      stores.push_back(&store);
      for (const NodeId id : nodes_.inputs_of(store)) roots.push_back(id);
    }
    if (roots.empty()) return;
    const auto print_all = [&] {
      // Every load comes before any store, which the compiler could not move it past. A check may store too.
      for (const NodeId id : nodes_.missing(roots)) {
        if (kernel_.nodes[id].kind == Kind::bind_index) nodes_.value(id);
      }
      for (const NodeId id : nodes_.missing(roots)) nodes_.value(id);
      for (const kir::Store* store : stores) nodes_.write(*store, per_element || !is_row());
    };
    const bool alone = schedule_.team == Team::single;
    if (per_element) {
      if (!alone) body_.add("if (slot >= items) return;");
      for_each_chunk(roots, print_all, true);
    } else if (alone) {
      print_all();
    } else {
      nodes_.block("if (slot < items && member == 0 && blockIdx.y == 0)", print_all);
    }
  }

  const kir::Plan& plan_;
  const kir::Kernel& kernel_;
  const Schedule& schedule_;
  Arguments& arguments_;
  std::vector<NodeFacts> facts_;
  Writer body_;
  NodePrinter nodes_;
  IndexPrinter& indices_;
  NodeIds held_;
  std::size_t reductions_printed_ = 0;
  bool has_crew_ = false;
};

}  // namespace

std::vector<NodeIds> reduction_passes(const kir::Kernel& kernel) {
  const std::vector<NodeFacts> facts = facts_of(kernel);
  std::vector<NodeIds> passes;
  for (NodeId id = 0; id < kernel.nodes.size(); ++id) {
    if (kernel.nodes[id].kind != Kind::reduce) continue;
    passes.resize(std::max<std::size_t>(passes.size(), facts[id].passes_before));
    passes[facts[id].passes_before - 1].push_back(id);
  }
  return passes;
}

bool is_per_element(const kir::Kernel& kernel, const kir::Store& store) {
  if (uses_reduce_axes(kernel, store.offset)) return true;
  const NodeIds binders = binders_of(kernel, store.offset);
  if (binders.empty()) return false;
  const std::vector<NodeFacts> facts = facts_of(kernel);
  return std::any_of(binders.begin(), binders.end(), [&](NodeId id) { return facts[id].per_element; });
}

std::string print_kernel(const kir::Plan& plan, const kir::Kernel& kernel, const Schedule& schedule,
                         bool hoists, Arguments& arguments) {
  return KernelPrinter(plan, kernel, schedule, hoists, arguments).print();
}

std::string print_prologue(const kir::Plan& plan, const kir::Kernel& kernel, const Schedule& schedule,
                           Arguments& arguments) {
  return KernelPrinter(plan, kernel, schedule, false, arguments).print_for_crew();
}

}  // namespace gk::gpu::loops
