#pragma once

#include "targets/cpu/anchors/operand.h"

namespace gk::cpu {

/// A step from buffer 0 to buffer 1 for a relayout that only pads an image [n, space..., c] and makes it
/// fp32; null for any other. It copies whole lines, which the interpreter cannot when channels are few.
std::unique_ptr<Step> plan_padding(const Relayout& layout, InstructionSet instructions);

}  // namespace gk::cpu
