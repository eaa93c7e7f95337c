#include "runtime/segment.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "kir/chains.h"
#include "runtime/cache_buffer.h"
#include "runtime/tracing.h"
#include "runtime/weights.h"

namespace gk::runtime {
namespace {

using Role = kir::Buffer::Role;

constexpr std::size_t kMostRecordings = 16;

std::vector<Lifetime> find_lifetimes(const kir::Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers.size(), {.first = plan.kernels.size()});
  for (std::size_t i = plan.setup_count; i < plan.kernels.size(); ++i) {
    for (const std::vector<kir::BufferId>& buffers : {reads(plan.kernels[i]), writes(plan.kernels[i])}) {
      for (const kir::BufferId id : buffers) lifetimes[id] = {0, std::min(lifetimes[id].first, i), i};
    }
  }
  return lifetimes;
}

/// Rounds up by at most an eighth, so that a size which creeps up seldom moves its neighbours in the arena.
std::size_t coarsen(std::size_t bytes) {
  constexpr std::size_t kLeastStep = 4096;
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, kLeastStep);
  return (bytes + step - 1) / step * step;
}

}  // namespace

Segment::Segment(ir::Module graph, const Target& target, bool is_step)
    : graph_(std::move(graph)), outputs_(graph_.outputs().size()) {
  target.adapt(graph_);
  caches_ = kir::lay_out_caches(graph_);
  plan_ = kir::lower(graph_, target.capabilities(), caches_);
  if (is_step) kir::join_chains(plan_);
  for (const kir::Cache& cache : caches_) {
    for (const Expr symbol : {cache.past_room, cache.present_room, cache.copied})
      collect_variables(symbol, symbols_);
  }
  lifetimes_ = find_lifetimes(plan_);
  for (ir::Value value : graph_.sorted()) {
    for (const Expr symbol : symbols_of(*value)) collect_variables(symbol, symbols_);
  }
}

void Segment::load(Device& device) {
  if (device_ != nullptr) return;
  if (!plan_.faults.empty()) status_ = device.allocate_shared(plan_.faults.size() * sizeof(std::int32_t));
  constants_ = load_weights(plan_, *code_, device, status_.get());
  device_ = &device;
}

ArenaLayout Segment::lay_out_arena(const Bindings& sizes) {
  std::vector<Lifetime> blocks = lifetimes_;
  for (std::size_t id = 0; id < blocks.size(); ++id) {
    const kir::Buffer& buffer = plan_.buffers[id];
    if (buffer.role == Role::temporary) blocks[id].bytes = byte_count(buffer.type, {sizes(buffer.elements)});
  }
  for (std::size_t i = 0; i < plan_.kernels.size(); ++i) {
    blocks.push_back({i < plan_.setup_count ? 0 : code_->scratch_bytes(i, sizes), i, i});
  }
  if (!caches_.empty()) {
    for (Lifetime& block : blocks) block.bytes = coarsen(block.bytes);
  }
  return plan_arena(blocks);
}

Frame Segment::make_frame(const Key& key, const Bindings& sizes) {
  if (!last_layout_ || last_layout_->first != key.sizes) {
    for (const ir::Requirement& requirement : graph_.requirements()) requirement.check(sizes);
    last_layout_ = {key.sizes, lay_out_arena(sizes)};
  }
  const ArenaLayout& layout = last_layout_->second;
  if (!arena_ || layout.bytes > arena_bytes_) {
    // A size that creeps up, as a sequence does, should not move the arena at every step.
    const std::size_t bytes = std::max(layout.bytes, arena_ ? arena_bytes_ + arena_bytes_ / 4 : 0);
    for (Recording& recording : recordings_) recording.key = {{-1}, {}};
    for (SeriesRecording& recording : series_) recording.keys.front() = {{-1}, {}};
    arena_.reset();
    arena_ = device_->allocate(bytes);
    arena_bytes_ = bytes;
  }

  Frame frame{sizes};
  for (std::size_t id = 0; id < plan_.buffers.size(); ++id) {
    const kir::Buffer& buffer = plan_.buffers[id];
    std::byte* address = constants_[id].get();
    if (buffer.role == Role::input) address = key.addresses[buffer.index];
    if (buffer.role == Role::output) address = key.addresses[graph_.parameters().size() + buffer.index];
    if (buffer.role == Role::temporary) address = arena_.get() + layout.offsets[id];
    if (buffer.role == Role::status) address = status_.get();
    frame.buffers.push_back(address);
  }
  for (std::size_t i = 0; i < plan_.kernels.size(); ++i) {
    frame.scratch.push_back(arena_.get() + layout.offsets[plan_.buffers.size() + i]);
  }
  return frame;
}

Replay& Segment::find_replay(Key key, const Bindings& sizes, bool grows_in_place) {
  auto found =
      std::find_if(recordings_.begin(), recordings_.end(), [&](const Recording& r) { return r.key == key; });
  if (found != recordings_.end()) {
    recordings_.splice(recordings_.begin(), recordings_, found);
    return *found->replay;
  }
  const Frame frame = make_frame(key, sizes);

  // A caller with ever new addresses must not push the recordings of other shapes out.
  const std::ptrdiff_t most_alike = device_->is_host() ? 1 : 4;
  const auto is_alike = [&](const Recording& recording) { return recording.key.sizes == key.sizes; };
  auto spare = std::find_if(recordings_.rbegin(), recordings_.rend(),
                            [](const Recording& r) { return r.key.addresses.empty(); });
  const auto is_last_token = [](const Recording& recording) { return recording.grows_in_place; };
  if (grows_in_place && std::any_of(recordings_.begin(), recordings_.end(), is_last_token)) {
    // No length comes twice in decoding, so one recording follows the cache as it grows.
    spare = std::find_if(recordings_.rbegin(), recordings_.rend(), is_last_token);
  } else if (std::count_if(recordings_.begin(), recordings_.end(), is_alike) >= most_alike) {
    spare = std::find_if(recordings_.rbegin(), recordings_.rend(), is_alike);
  } else if (spare == recordings_.rend() && recordings_.size() >= kMostRecordings) {
    spare = recordings_.rbegin();
  }
  std::unique_ptr<Replay> replay;
  if (spare != recordings_.rend()) {
    replay = std::move(spare->replay);
    recordings_.erase(std::next(spare).base());
  }
  if (!replay || !replay->rebind(frame)) replay = code_->record(frame);
  return *recordings_.emplace_front(Recording{std::move(key), std::move(replay), grows_in_place}).replay;
}

Series& Segment::find_series(std::vector<Key> keys, const Bindings& sizes) {
  const auto found = std::ranges::find(series_, keys, &SeriesRecording::keys);
  if (found != series_.end()) {
    series_.splice(series_.begin(), series_, found);
    return *found->series;
  }
  std::vector<Frame> frames;
  for (const Key& key : keys) frames.push_back(make_frame(key, sizes));

  // Only a series of the same length can be moved, so each length keeps its own few.
  constexpr std::ptrdiff_t kMostAsLong = 4;
  const auto is_as_long = [&](const SeriesRecording& other) { return other.keys.size() == keys.size(); };
  std::unique_ptr<Series> series;
  if (std::ranges::count_if(series_, is_as_long) >= kMostAsLong) {
    const auto spare = std::find_if(series_.rbegin(), series_.rend(), is_as_long);
    series = std::move(spare->series);
    series_.erase(std::next(spare).base());
  }
  if (!series || !series->rebind_all(frames))
    series = dynamic_cast<SeriesCode&>(*code_).record_series(frames);
  return *series_.emplace_front(SeriesRecording{std::move(keys), std::move(series)}).series;
}

/// Kernels take one room for the pasts of one length. Any input that is laid out otherwise is copied.
void Segment::make_pasts_usable(std::vector<DeviceTensor>& inputs, Bindings& sizes) {
  std::vector<bool> is_past(inputs.size());
  for (const kir::Cache& cache : caches_) {
    DeviceTensor& past = inputs[cache.parameter];
    is_past[cache.parameter] = true;
    if (past.claim && past.claim->axis() != cache.axis) past = make_dense(*device_, past);
    const std::int64_t own_room = allocated_shape(past)[cache.axis];
    const std::int64_t room = sizes.find(cache.past_room).value_or(own_room);
    if (room != own_room) past = with_room(*device_, past, cache.axis, room);
    sizes.set(cache.past_room, room);
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_past[i] && inputs[i].claim) inputs[i] = make_dense(*device_, inputs[i]);
  }
}

/// The caches of one length grow in place all together or not at all. Returns whether any did.
bool Segment::place_presents(const std::vector<DeviceTensor>& inputs, std::vector<DeviceTensor>& results,
                             Bindings& sizes, bool grow) {
  for (const kir::Cache& cache : caches_) {
    const DeviceTensor& past = inputs[cache.parameter];
    DeviceTensor& present = results[cache.output];
    const std::int64_t kept = sizes(cache.kept);
    if (grow && past.claim && kept == past.shape[cache.axis])
      present.claim = past.claim->extend(present.shape[cache.axis]);
    if (!present.claim) sizes.set(cache.copied, kept);
  }
  bool in_place = false;
  for (const kir::Cache& cache : caches_) {
    DeviceTensor& present = results[cache.output];
    const std::int64_t rows = present.shape[cache.axis];
    if (sizes.find(cache.copied)) {
      present.claim = grow ? std::make_shared<Claim>(cache.axis, room_for(rows), rows) : nullptr;
    } else {
      present.memory = inputs[cache.parameter].memory;
      in_place = true;
    }
    sizes.set(cache.present_room, allocated_shape(present)[cache.axis]);
  }
  for (const kir::Cache& cache : caches_) sizes.set(cache.copied, sizes.find(cache.copied).value_or(0));
  return in_place;
}

/// While the device is busy with one token, moves the recording on by the step that the sizes last took. A
/// wrong guess costs nothing but the move that the next run would have made anyway.
void Segment::prepare_next_token(Key key, const Bindings& sizes) {
  const Bindings last = std::exchange(last_token_, sizes);
  // Buffers either stay or alternate, as the caller holds one result while asking for the next.
  if (last_addresses_.empty()) last_addresses_ = key.addresses;
  std::swap(key.addresses, last_addresses_);
  Bindings next;
  for (const auto& [symbol, value] : sizes.values()) {
    const std::int64_t step = value - last.find(symbol).value_or(value);
    if (step < 0 || step > symbol.range().high - value) return;
    next.set(symbol, value + step);
  }
  const auto fits = [&](const kir::Cache& cache) {
    return next(cache.present_room) == sizes(cache.present_room) &&
           next(graph_.outputs()[cache.output].value->dim(cache.axis)) <= sizes(cache.present_room);
  };
  if (next.values() == sizes.values() || !std::all_of(caches_.begin(), caches_.end(), fits)) return;
  key.sizes = next(symbols_);
  try {
    find_replay(std::move(key), next, true);
  } catch (const Error&) {
    last_token_ = {};  // The guess may be past what the model allows. If not, the real run will say why.
  }
}

std::vector<DeviceTensor> Segment::run(std::vector<DeviceTensor> inputs, Bindings sizes, RunMode mode,
                                       std::span<const DeviceTensor> destinations) {
  std::vector<DeviceTensor> results;
  for (const ir::Output& output : graph_.outputs())
    results.push_back({output.value->dtype(), sizes(output.value->dims())});
  make_pasts_usable(inputs, sizes);
  for (std::size_t i = 0; i < destinations.size(); ++i) {
    if (has_room(destinations[i], results[i])) results[i].memory = destinations[i].memory;
  }
  const auto is_placed = [&](const kir::Cache& cache) { return results[cache.output].memory != nullptr; };
  const bool grow = mode.grows_caches && std::none_of(caches_.begin(), caches_.end(), is_placed);
  const bool grows_in_place = place_presents(inputs, results, sizes, grow);

  Key key{sizes(symbols_)};
  for (const DeviceTensor& input : inputs) key.addresses.push_back(input.memory.get());
  for (std::size_t i = 0; i < results.size(); ++i) {
    DeviceTensor& result = results[i];
    if (!result.memory)
      result.memory = outputs_[i].take(*device_, byte_count(result.type, allocated_shape(result)));
    key.addresses.push_back(result.memory.get());
  }

  if (!grows_in_place) last_addresses_.clear();
  Replay& replay = find_replay(key, sizes, grows_in_place);
  if (Tracer* tracer = TraceScope::current(); tracer != nullptr && mode.times == nullptr) {
    trace_kernels(*tracer, plan_, *code_, replay, make_frame(key, sizes), *device_);
    return results;
  }
  if (mode.times == nullptr) {
    replay.run();
    if (grows_in_place && !device_->is_host()) prepare_next_token(std::move(key), sizes);
    return results;
  }
  std::size_t index = plan_.setup_count;
  for (const double milliseconds : replay.profile()) {
    const kir::Kernel& kernel = plan_.kernels.at(index);
    mode.times->push_back({kernel.name, code_->describe(index++, sizes), kernel.origins, milliseconds,
                           sizes(bytes_moved(plan_, kernel)), sizes(operation_count(kernel)),
                           family_of(kernel)});
  }
  return results;
}

void Segment::run_series(std::span<const Call> calls, const Bindings& sizes, RunMode mode) {
  // The sizes that place a cache are worked out for each call.
  if (mode.times != nullptr || TraceScope::current() != nullptr || !caches_.empty()) {
    for (const Call& call : calls) run(call.inputs, sizes, {.times = mode.times}, call.outputs);
    return;
  }
  std::vector<Key> keys(calls.size(), {sizes(symbols_)});
  for (std::size_t i = 0; i < calls.size(); ++i) {
    for (const DeviceTensor& input : calls[i].inputs) keys[i].addresses.push_back(input.memory.get());
    for (const DeviceTensor& output : calls[i].outputs) keys[i].addresses.push_back(output.memory.get());
  }
  find_series(std::move(keys), sizes).run();
}

void Segment::check_faults() {
  if (!status_) return;
  const std::span flags(reinterpret_cast<std::int32_t*>(status_.get()), plan_.faults.size());
  const auto raised = std::find_if(flags.begin(), flags.end(), [](std::int32_t flag) { return flag != 0; });
  if (raised == flags.end()) return;
  std::fill(flags.begin(), flags.end(), 0);
  throw_error(ErrorKind::invalid_input, plan_.faults[raised - flags.begin()]);
}

}  // namespace gk::runtime
