// Kernel::prologue, either inside its product's kernel or as a launch before it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "targets/gpu/codegen/arguments.h"
#include "targets/gpu/step.h"

namespace gk::gpu::loops {

/// Every block computes all the rows, one after another, so with more than these a launch costs less.
inline constexpr std::int64_t kMostPrologueRows = 2;

/// Prints this struct, whose `run` computes one row of the product's `a` with a crew of threads.
///
///     struct Prologue {
///       struct Args;  // A member of Params, filled by append_arguments.
///       template <class Crew> static void run(const Args&, Crew&, UIndex row);
///     };
///
/// A Crew has these members:
///
///     u32 member();                        // This thread's number in it.
///     void wait();                         // Calls wait_for_inputs(), once constants have been asked for.
///     void reduce(Vec<T, 1>&, Merge);      // Over the crew, leaving the result in all.
///     void keep(row, chunk, Vec<T, 8>);    // Takes elements 8 * chunk and on.
///     bool writes();                       // Whether the row also goes to memory; true in one crew.
class Prologue {
 public:
  /// Nothing if the kernel has no prologue, or a crew of `threads` cannot hold its rows in registers.
  static std::optional<Prologue> make(const kir::Plan& plan, const kir::Kernel& kernel, int threads);

  const std::string& text() const { return text_; }
  void append_arguments(Launch& launch, const runtime::Frame& frame) const {
    arguments_.append(launch, frame);
  }

 private:
  explicit Prologue(const kir::Plan& plan) : arguments_(plan) {}

  Arguments arguments_;
  std::string text_;
};

/// `product`, after a launch of `prologue` at the sizes where it does not run that itself.
std::unique_ptr<Step> after_prologue(std::shared_ptr<const Step> prologue, std::unique_ptr<Step> product);

}  // namespace gk::gpu::loops
