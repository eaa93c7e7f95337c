// A compiled program.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/target.h"

namespace gk::runtime {

class Claim;

/// A row-major array in the memory of a target's device. It is dense, unless it is a key/value cache with
/// room to grow.
struct DeviceTensor {
  DType type = DType::f32;
  Ints shape;
  Memory memory;
  std::shared_ptr<const Claim> claim;  ///< Null if it is dense.
};

Ints strides_of(const DeviceTensor& tensor);
/// The tensor itself if it is dense; else a copy.
DeviceTensor make_dense(Device& device, const DeviceTensor& tensor);

DeviceTensor to_device(Device& device, const Tensor& tensor);
Tensor to_host(Device& device, const DeviceTensor& tensor);

struct KernelTime {
  std::string name;
  std::string implementation;
  std::vector<std::string> origins;
  double milliseconds = 0;
  std::int64_t bytes = 0;
  std::int64_t operations = 0;
  std::string family;  ///< The operator that the rest is fused around; empty for a step on the host.
};

struct RunOptions {
  /// By output, if not empty: dense memory that receives the result, or null memory for none. It may be
  /// larger than the result. Kernels write to it directly, unless it is unaligned or overlaps another buffer.
  std::span<const DeviceTensor> destinations;
  /// Whether the run ends with `finish`, before any other run starts.
  bool waits = false;
  /// Whether results that are key/value caches get room to grow. Otherwise all results are dense.
  bool grows_caches = true;
};

/// Runs may come from any thread. Each takes one input for each parameter, in order, and throws
/// invalid_input, naming the input or node, if a type or shape does not fit. Results belong to the caller.
class Executable {
 public:
  /// Compiles an optimized module. Weights are loaded by `load` or the first run.
  Executable(ir::Module module, std::shared_ptr<Target> target, const CompileOptions& options = {});
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  const ir::Module& module() const;
  Target& target() const;
  const CompileReport& report() const;
  /// The fused kernels, in running order.
  std::vector<const kir::Plan*> plans() const;

  KernelArchive save_kernels() const;

  /// Opens the device and puts the weights on it.
  void load();

  std::vector<Tensor> run(std::span<const Tensor> inputs);
  /// Uploads inputs as a decoding loop would have them: each key/value cache has room to grow.
  std::vector<DeviceTensor> place(std::span<const Tensor> inputs);
  /// Queues the upload of one input, to an address that later runs will find again.
  DeviceTensor upload(std::size_t parameter, const Tensor& input);
  /// Queues a run on device memory and does not wait for it. If the caller has dropped the last results and
  /// passes the same inputs, it allocates nothing.
  /// A key/value cache that is passed back grows in place, unless a longer result from it is still held.
  std::vector<DeviceTensor> run(std::span<const DeviceTensor> inputs, const RunOptions& options = {});
  /// Waits for queued runs, and throws if one met an index out of range.
  void finish();

  /// Runs once, timing each kernel.
  std::vector<KernelTime> profile(std::span<const DeviceTensor> inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gk::runtime
