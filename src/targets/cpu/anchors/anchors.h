// The target's own kernels for anchors. None of the kernel's axes may be empty.
#pragma once

#include "targets/cpu/step.h"

namespace gk::cpu {

/// A fixed b is packed in one way for all sizes, and never read again.
std::unique_ptr<Step> plan_matmul(const Site& site, const kir::Matmul& matmul);
std::unique_ptr<Step> plan_conv(const Site& site, const kir::Conv& conv);
/// Null unless the method applies and pays. It rounds about ten times worse than plan_conv.
std::unique_ptr<Step> plan_winograd(const Site& site, const kir::Conv& conv);
std::unique_ptr<Step> plan_attention(const Site& site, const kir::Attention& attention);
std::unique_ptr<Step> plan_group_norm(const Site& site, const kir::GroupNorm& norm);

}  // namespace gk::cpu
