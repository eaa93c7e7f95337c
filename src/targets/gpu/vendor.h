// A maker of GPUs, and the target on its software.
#pragma once

#include <memory>
#include <string>

#include "targets/gpu/driver.h"

namespace gk::gpu {

/// Each function opens what it needs on first use, or throws `unavailable`, saying what is missing.
struct Vendor {
  /// Whether the driver loads and shows a device with this index. It never throws.
  bool (*has_gpu)(int device);
  /// A typical card. Throws invalid_input, listing the known names, for any other.
  Architecture (*named_architecture)(const std::string& name);
  Architecture (*device_architecture)(int device);
  /// With `has_device`, for the driver that is installed; otherwise for any.
  std::unique_ptr<Compiler> (*make_compiler)(const std::string& architecture, bool has_device);
  /// It is never closed.
  Driver& (*open_driver)(int device);
  /// Null for a kernel on which the libraries would not be used. With `has_device`, they are loaded now.
  std::unique_ptr<Step> (*make_library_step)(Context& context, const kir::Kernel& kernel, int device,
                                             bool has_device);

  /// With an `architecture` it compiles with no device; otherwise compiling asks the device for its own.
  /// Nothing is opened until then.
  std::shared_ptr<runtime::Target> make_target(const std::string& architecture = {}, int device = 0) const;

  /// What is missing for running on a GPU here; empty if nothing is. Saved kernels need no compiler.
  std::string why_unavailable(int device = 0, bool needs_compiler = true) const;
};

}  // namespace gk::gpu
