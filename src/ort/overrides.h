#pragma once

#include <string>
#include <unordered_map>

#include "ort/host.h"

namespace gk::ort {

/// Which initializers a session takes from AddInitializer. The graph that a provider is shown has the model's
/// own values for those: the user's reach it only as inputs of a fused node.
class Overrides {
 public:
  Overrides(const Host& host, const OrtSessionOptions* session);

  bool contains(std::string_view name);

 private:
  bool add(const std::string& name);

  const Host& host_;
  float element_ = 0;
  Owned<OrtValue> placeholder_;
  Owned<OrtSessionOptions> copy_;
  std::unordered_map<std::string, bool> answers_;
};

}  // namespace gk::ort
