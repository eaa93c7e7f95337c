// Matrix products and convolutions on a vendor's library.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "targets/gpu/step.h"

namespace gk::gpu {

struct LibraryOperands {
  std::byte* first = nullptr;  ///< a or x.
  std::byte* second = nullptr;
  std::byte* bias = nullptr;
  std::byte* residual = nullptr;
  std::byte* out = nullptr;
  std::byte* workspace = nullptr;
};

/// One of a library's ways to compute an anchor and its epilogue at fixed sizes.
struct Algorithm {
  std::string description;
  std::size_t workspace_bytes = 0;
  std::function<void(const LibraryOperands&, void* stream)> run;
};

/// Gives up to `count` algorithms, likeliest fastest first; none if the library is missing or cannot do it.
using Planner = std::function<std::vector<Algorithm>(const kir::SimpleEpilogue&, const Bindings&, int count)>;

/// For a Matmul or Conv. An epilogue that the library cannot fuse runs as a kernel of its own on the fp32
/// result.
std::unique_ptr<Step> make_library_step(Context& context, const kir::Kernel& kernel, Planner planner);

/// The largest power of two, up to `limit` bytes, that divides the address of a view.
int alignment_of(const kir::View& view, const Bindings& sizes, int limit);

}  // namespace gk::gpu
