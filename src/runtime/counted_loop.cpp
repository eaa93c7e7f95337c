#include "runtime/counted_loop.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/error.h"
#include "kir/counted_loops.h"

namespace gk::runtime {
namespace {

using kir::kRowAlignment;

/// A round costs a few calls of the driver, and recording it costs some for each of its kernels.
constexpr std::size_t kMostRoundSteps = 32;
constexpr std::size_t kMostRoundKernels = 256;

/// It is even, so that the state ends a round where it began.
std::size_t longest_round(const kir::Plan& plan) {
  const std::size_t kernels = std::max<std::size_t>(plan.kernels.size() - plan.setup_count, 1);
  return std::clamp<std::size_t>(std::bit_floor(kMostRoundKernels / kernels), 2, kMostRoundSteps);
}

std::size_t bytes_of(const DeviceTensor& tensor) { return byte_count(tensor.type, tensor.shape); }

std::size_t pitch_of(const DeviceTensor& row) {
  return (bytes_of(row) + kRowAlignment - 1) / kRowAlignment * kRowAlignment;
}

/// `count` tensors of one type, one after another in one block.
std::vector<DeviceTensor> take_rows(Device& device, Recycler& recycler, const ir::Type& type,
                                    const Bindings& sizes, std::size_t count) {
  std::vector<DeviceTensor> rows(count, {type.dtype, sizes(type.dims)});
  const std::size_t pitch = pitch_of(rows[0]);
  const Memory block = recycler.take(device, count * pitch);
  for (std::size_t i = 0; i < count; ++i) rows[i].memory = Memory(block, block.get() + i * pitch);
  return rows;
}

void upload_numbers(Device& device, std::span<const Segment::Call> round, std::int64_t first) {
  constexpr std::size_t kStride = kRowAlignment / sizeof(std::int64_t);
  Ints table(round.size() * kStride);
  for (std::size_t i = 0; i < table.size(); i += kStride) table[i] = first++;
  const std::span bytes = std::as_bytes(std::span(table));
  device.upload(round[0].inputs[0].memory.get(), bytes.data(), bytes.size());
}

}  // namespace

CountedLoop::CountedLoop(const ir::Instruction& loop, const Target& target)
    : loop_(loop),
      body_(*loop.modules[0]),
      carried_(loop.attributes.integer("carried")),
      step_(body_.clone(), target, true),
      work_(body_.outputs().size()),
      results_(loop.tuple.size()) {}

std::vector<DeviceTensor> CountedLoop::make_results(Device& device, std::int64_t steps,
                                                    const Bindings& sizes) {
  std::vector<DeviceTensor> results;
  for (std::size_t i = 0; i < loop_.tuple.size(); ++i) {
    const ir::Type& type = loop_.tuple[i];
    DeviceTensor& result = results.emplace_back(DeviceTensor{type.dtype});
    if (i < carried_) {
      result.shape = sizes(type.dims);
    } else {
      result.shape = {steps, sizes(type.dims[1])};
      const auto pitch = static_cast<std::int64_t>(byte_count(type.dtype, {result.shape[1]}));
      if (pitch > 0 && steps > std::numeric_limits<std::int64_t>::max() / 2 / pitch) {
        fail(ErrorKind::out_of_memory, "node {}: there is no room for the results of {} iterations",
             quote(loop_.origin), steps);
      }
    }
    result.memory = results_[i].take(device, bytes_of(result));
  }
  return results;
}

std::vector<Segment::Call> CountedLoop::make_round(Device& device, std::int64_t steps,
                                                   const std::vector<DeviceTensor>& operands,
                                                   const Bindings& sizes) {
  const std::size_t count = std::min(longest_round(step_.plan()), std::bit_floor<std::size_t>(steps));
  std::vector<Segment::Call> round;
  for (DeviceTensor& number : take_rows(device, numbers_, {DType::i64, {}}, sizes, count)) {
    std::vector<DeviceTensor>& inputs = round.emplace_back(Segment::Call{{std::move(number)}}).inputs;
    inputs.insert(inputs.end(), operands.begin(), operands.end());
  }
  for (std::size_t i = 0; i < work_.size(); ++i) {
    const bool is_state = i < carried_;
    const std::vector<DeviceTensor> rows =
        take_rows(device, work_[i], body_.outputs()[i].value->type, sizes, is_state ? 2 : count);
    for (std::size_t step = 0; step < count; ++step) {
      if (is_state) round[step].inputs[1 + i] = rows[step % 2];
      round[step].outputs.push_back(rows[is_state ? (step + 1) % 2 : step]);
    }
  }
  return round;
}

std::vector<DeviceTensor> CountedLoop::run(Device& device, std::int64_t steps,
                                           std::vector<DeviceTensor> operands, Bindings& sizes,
                                           RunMode mode) {
  const auto copy = [&](const DeviceTensor& to, const DeviceTensor& from) {
    device.copy(to.memory.get(), from.memory.get(), bytes_of(to));
  };
  if (loop_.attributes.has("defines")) {
    for (const Expr length : loop_.attributes.dims("defines")) sizes.set(length, steps);
  }
  for (DeviceTensor& operand : operands) operand = make_dense(device, operand);
  std::vector<DeviceTensor> results = make_results(device, steps, sizes);
  if (steps == 0) {
    for (std::size_t i = 0; i < carried_; ++i) copy(results[i], operands[i]);
    return results;
  }

  const std::vector<Segment::Call> longest = make_round(device, steps, operands, sizes);
  for (std::size_t i = 0; i < carried_; ++i) copy(longest[0].inputs[1 + i], operands[i]);
  std::span round(longest);
  for (std::int64_t done = 0; done < steps; done += std::ssize(round)) {
    // With only powers of two, a few recordings serve every length, and only the last round can be odd.
    round = round.first(std::min(round.size(), std::bit_floor<std::size_t>(steps - done)));
    if (!body_.parameters()[0]->users.empty() || body_.parameters()[0]->output_uses > 0)
      upload_numbers(device, round, done);
    step_.run_series(round, sizes, mode);
    for (std::size_t i = carried_; i < results.size(); ++i) {
      const DeviceTensor& rows = round[0].outputs[i];
      const std::size_t pitch = pitch_of(rows);
      device.copy(results[i].memory.get() + done * pitch, rows.memory.get(), round.size() * pitch);
    }
  }
  for (std::size_t i = 0; i < carried_; ++i) copy(results[i], round.back().outputs[i]);
  return results;
}

}  // namespace gk::runtime
