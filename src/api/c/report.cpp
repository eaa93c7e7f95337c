// The compile report as JSON, which can grow without changing the interface.
#include <nlohmann/json.hpp>

#include "api/c/program_handle.h"

using namespace gk;
using namespace gk::api;

graphkiln_status graphkiln_program_get_compile_report(graphkiln_text_t* out,
                                                      const_graphkiln_program_t program) {
  return create(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    const runtime::CompileReport report = program->program.report();
    const Timings& timings = program->program.timings();
    nlohmann::json json;
    json["target"] = program->program.target().name;
    json["offload_copy"] = !program->program.keeps_results();
    json["_fp16"] = program->program.is_fp16();  // For the Python package alone.
    json["kernels"] = report.kernels;
    json["kernels_compiled"] = report.kernels_compiled;
    json["kernels_cached"] = report.kernels_cached;
    json["notes"] = report.notes;
    json["seconds"] = {{"import", timings.import},
                       {"passes", timings.passes},
                       {"kernels", timings.kernels},
                       {"device_open", timings.device_open},
                       {"weight_load", timings.weight_load}};
    return graphkiln_text{json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)};
  });
}
