#include "runtime/cache_buffer.h"

#include <mutex>
#include <set>

#include "runtime/tensors.h"

namespace gk::runtime {

struct Claim::Ledger {
  std::int64_t axis = 0;
  std::int64_t room = 0;
  std::mutex mutex;  ///< Tensors pass between programs and threads.
  std::multiset<std::int64_t> held_rows;
};

Claim::Claim(std::int64_t axis, std::int64_t room, std::int64_t rows)
    : Claim(std::make_shared<Ledger>(), rows) {
  ledger_->axis = axis;
  ledger_->room = room;
}

Claim::Claim(std::shared_ptr<Ledger> ledger, std::int64_t rows) : ledger_(std::move(ledger)), rows_(rows) {
  ledger_->held_rows.insert(rows);
}

Claim::~Claim() {
  const std::scoped_lock lock(ledger_->mutex);
  ledger_->held_rows.erase(ledger_->held_rows.find(rows_));
}

std::int64_t Claim::axis() const { return ledger_->axis; }
std::int64_t Claim::room() const { return ledger_->room; }

std::shared_ptr<const Claim> Claim::extend(std::int64_t rows) const {
  const std::scoped_lock lock(ledger_->mutex);
  if (rows > ledger_->room || *ledger_->held_rows.rbegin() > rows_) return nullptr;
  return std::shared_ptr<const Claim>(new Claim(ledger_, rows));
}

std::int64_t room_for(std::int64_t rows) {
  constexpr std::int64_t kStep = 128;
  return (rows + rows / 2) / kStep * kStep + kStep;
}

Ints allocated_shape(const DeviceTensor& tensor) {
  Ints shape = tensor.shape;
  if (tensor.claim) shape[tensor.claim->axis()] = tensor.claim->room();
  return shape;
}

Ints strides_of(const DeviceTensor& tensor) { return dense_strides(allocated_shape(tensor)); }

DeviceTensor with_room(Device& device, const DeviceTensor& tensor, std::int64_t axis, std::int64_t room) {
  const DeviceTensor source =
      tensor.claim && tensor.claim->axis() != axis ? make_dense(device, tensor) : tensor;
  const std::span shape(tensor.shape);
  const std::int64_t slabs = element_count(shape.first(axis));
  const std::size_t row_bytes = element_count(shape.subspan(axis + 1)) * size_of(tensor.type);
  const std::int64_t old_room = allocated_shape(source)[axis];

  DeviceTensor copy{tensor.type, tensor.shape, nullptr, std::make_shared<Claim>(axis, room, shape[axis])};
  copy.memory = device.allocate(byte_count(copy.type, allocated_shape(copy)));
  for (std::int64_t slab = 0; slab < slabs && shape[axis] * row_bytes > 0; ++slab) {
    device.copy(copy.memory.get() + slab * room * row_bytes,
                source.memory.get() + slab * old_room * row_bytes, shape[axis] * row_bytes);
  }
  return copy;
}

DeviceTensor make_dense(Device& device, const DeviceTensor& tensor) {
  if (!tensor.claim) return tensor;
  DeviceTensor dense = with_room(device, tensor, tensor.claim->axis(), tensor.shape[tensor.claim->axis()]);
  dense.claim.reset();
  return dense;
}

}  // namespace gk::runtime
