// Device memory in which a key/value cache grows.
#pragma once

#include <memory>

#include "runtime/executable.h"

namespace gk::runtime {

/// A tensor's hold on the first rows of a buffer. While it lives, those rows are not written.
class Claim {
 public:
  /// The first claim on a buffer whose `axis` has `room` rows.
  Claim(std::int64_t axis, std::int64_t room, std::int64_t rows);

  std::int64_t axis() const;
  std::int64_t room() const;

  /// A claim on `rows` rows of the same buffer. It is null if they do not fit, or if a tensor that is still
  /// held has rows past ours, which growing would overwrite.
  std::shared_ptr<const Claim> extend(std::int64_t rows) const;

  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

 private:
  struct Ledger;
  Claim(std::shared_ptr<Ledger> ledger, std::int64_t rows);

  std::shared_ptr<Ledger> ledger_;
  std::int64_t rows_;
};

/// The rows to allocate for a cache that has `rows` now: enough that moves are rare.
std::int64_t room_for(std::int64_t rows);

/// The shape that a tensor's memory is laid out for.
Ints allocated_shape(const DeviceTensor& tensor);

/// A copy of a tensor whose `axis` has room for `room` rows.
DeviceTensor with_room(Device& device, const DeviceTensor& tensor, std::int64_t axis, std::int64_t room);

}  // namespace gk::runtime
