#pragma once

#include <optional>

#include "api/target.h"
#include "ort/host.h"

namespace gk::ort {

inline constexpr const char* kProviderName = "GraphkilnExecutionProvider";

struct Options {
  api::Target target;
  std::optional<DType> half;  ///< The type to store floats in, if it is not the model's own.
  runtime::CompileOptions compile;
};

/// The provider's options among a session's. Throws if one is unknown, or if the target cannot run here.
Options read_options(const Host& host, const OrtSessionOptions* session);

}  // namespace gk::ort
