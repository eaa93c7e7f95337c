// Copying and comparing programs.
#include "api/c/program_handle.h"
#include "api/same_graph.h"

using namespace gk;
using namespace gk::api;

graphkiln_status graphkiln_program_assign_to(graphkiln_program_t output, const_graphkiln_program_t input) {
  return guard([&] {
    std::shared_lock reading(deref(input).mutex);
    Program copy = input->program.copy();
    reading.unlock();
    const std::unique_lock writing(deref(output).mutex);
    output->program = std::move(copy);
  });
}

graphkiln_status graphkiln_program_equal(bool* out, const_graphkiln_program_t a,
                                         const_graphkiln_program_t b) {
  // One lock at a time, since both may be the same.
  const auto graph_of = [](const graphkiln_program& handle) {
    const std::shared_lock lock(handle.mutex);
    return handle.program.module().clone();
  };
  return answer(out, [&] { return same_graph(graph_of(deref(a)), graph_of(deref(b))); });
}

graphkiln_status graphkiln_program_sort(graphkiln_program_t program) {
  return guard([&] { deref(program); });
}
