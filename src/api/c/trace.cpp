// Running with a callback for each instruction.
#include "api/c/handles.h"
#include "runtime/tracing.h"

using namespace gk;
using namespace gk::api;

struct graphkiln_trace_info {
  runtime::TracedStep step;
  graphkiln_argument result = graphkiln_argument::of(Tensor(DType::f32, {0}));
};

namespace {

class CallbackTracer final : public runtime::Tracer {
 public:
  CallbackTracer(graphkiln_trace_callback_t callback, void* data) : callback_(callback), data_(data) {}

  void end(const runtime::TracedStep& step, runtime::Interval /*time*/,
           const runtime::ResultReader& read) override {
    for (std::size_t i = 0; i < step.result_count; ++i) {
      graphkiln_trace_info info{step, graphkiln_argument::of(read(i))};
      status_ = callback_(&info, data_);
      if (status_ != graphkiln_status_success)
        fail(ErrorKind::invalid_input, "the trace callback ended the run at @{} = {}", step.index, step.name);
    }
  }

  graphkiln_status status() const { return status_; }

 private:
  graphkiln_trace_callback_t callback_;
  void* data_;
  graphkiln_status status_ = graphkiln_status_success;
};

}  // namespace

GK_DEFINE_HANDLE(trace_info);

graphkiln_status graphkiln_trace_info_create(graphkiln_trace_info_t* out) {
  return create(out, [] { return graphkiln_trace_info{}; });
}

graphkiln_status graphkiln_trace_info_get_index(size_t* out, const_graphkiln_trace_info_t info) {
  return answer(out, [&] { return deref(info).step.index; });
}

graphkiln_status graphkiln_trace_info_get_name(const char** out, const_graphkiln_trace_info_t info) {
  return answer(out, [&] { return deref(info).step.name.c_str(); });
}

graphkiln_status graphkiln_trace_info_get_result(const_graphkiln_argument_t* out,
                                                 const_graphkiln_trace_info_t info) {
  return answer(out, [&] { return &deref(info).result; });
}

graphkiln_status graphkiln_trace_info_get_nodes_size(size_t* out, const_graphkiln_trace_info_t info) {
  return answer(out, [&] { return deref(info).step.origins.size(); });
}

graphkiln_status graphkiln_trace_info_get_node(const char** out, const_graphkiln_trace_info_t info,
                                               size_t index) {
  return answer(out, [&] { return item_at(deref(info).step.origins, index).c_str(); });
}

graphkiln_status graphkiln_program_run_trace(graphkiln_arguments_t* out, const_graphkiln_program_t program,
                                             const_graphkiln_program_parameters_t parameters,
                                             graphkiln_trace_callback_t callback, void* data) {
  if (callback == nullptr) return guard([] { fail_null(); });
  CallbackTracer tracer(callback, data);
  const runtime::TraceScope scope(&tracer);
  const graphkiln_status status = graphkiln_program_run(out, program, parameters);
  return tracer.status() != graphkiln_status_success ? tracer.status() : status;
}
