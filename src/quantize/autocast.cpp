#include "quantize/layers.h"
#include "quantize/quantize.h"

namespace gk::quantize {
namespace {

bool is_fp8(DType type) { return type >= DType::f8e4m3fn && type <= DType::f8e5m2fnuz; }

}  // namespace

void autocast_fp8(ir::Module& module) {
  Builder builder(module);
  for (const Value parameter : Values(module.parameters())) {
    const DType type = parameter->dtype();
    if (!is_fp8(type)) continue;
    parameter->type.dtype = DType::f32;
    builder.set_origin(parameter->origin);
    module.replace(parameter, builder.convert(parameter, type));
  }
  for (std::size_t i = 0; i < module.outputs().size(); ++i) {
    const Value result = module.outputs()[i].value;
    builder.set_origin(result->origin);
    if (is_fp8(result->dtype())) module.set_output(i, builder.convert(result, DType::f32));
  }
}

}  // namespace gk::quantize
