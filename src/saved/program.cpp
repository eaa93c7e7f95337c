#include "saved/program.h"

#include "saved/graph.h"
#include "saved/tensors.h"

namespace gk::saved {
namespace {

using runtime::KernelArchive;

Item write_build(const Build& build, Document& document) {
  Item::List binaries;
  for (const KernelArchive::Binary& binary : build.kernels.binaries) {
    binaries.emplace_back(Item::Map{{"data", document.add(Blob::copy_of(binary.bytes))},
                                    {"entries", Item::Map(binary.entries.begin(), binary.entries.end())}});
  }
  return Item::Map{{"target", build.target},
                   {"offload_copy", build.offload_copy},
                   {"fast_math", build.fast_math},
                   {"exhaustive_tune", build.exhaustive_tune},
                   {"architecture", build.kernels.architecture},
                   {"binaries", std::move(binaries)},
                   {"tuned", Item::Map(build.kernels.tuned.begin(), build.kernels.tuned.end())}};
}

Build read_build(const Item& item, const Document& document) {
  Build build{item["target"].text(), item["offload_copy"].flag(), item["fast_math"].flag(),
              item["exhaustive_tune"].flag()};
  if (build.target != "ref" && build.target != "cpu" && build.target != "gpu")
    reject("it was compiled for the unknown target {}", quote(build.target));
  build.kernels.architecture = item["architecture"].text();
  for (const Item& stored : item["binaries"].list()) {
    KernelArchive::Binary& binary = build.kernels.binaries.emplace_back();
    binary.bytes = document.blob(stored["data"]).bytes;
    for (const auto& [source, entry] : stored["entries"].map()) binary.entries[source] = entry.text();
  }
  for (const auto& [problem, choice] : item["tuned"].map())
    build.kernels.tuned[problem] = choice.index(INT32_MAX);
  return build;
}

}  // namespace

Document to_document(const Program& program) {
  Document document;
  Item& content = document.content;
  content.add("kind", std::string("program"));
  content.add("graph", write_graph(program.module, document));
  content.add("optimized", program.is_optimized);
  content.add("fp16", program.is_fp16);
  content.add("notes", list_of(program.notes));
  Item lineage = Item::Map();
  for (const auto& [node, absorbed] : program.lineage) lineage.add(node, list_of(absorbed));
  content.add("lineage", std::move(lineage));
  if (program.build) content.add("build", write_build(*program.build, document));
  return document;
}

Program read_program(const Blob& file, const std::string& name) {
  return reading(name, [&] {
    const Document document = read_document(file);
    const Item& content = document.content;
    expect_kind(document, "program");
    Program program{read_graph(content["graph"], document), content["optimized"].flag(),
                    content["fp16"].flag(), to_texts(content["notes"])};
    for (const auto& [node, absorbed] : content["lineage"].map()) program.lineage[node] = to_texts(absorbed);
    if (const Item* build = content.find("build")) program.build = read_build(*build, document);
    return program;
  });
}

}  // namespace gk::saved
