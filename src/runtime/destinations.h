// Results in memory that the caller gives.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/executable.h"

namespace gk::runtime {

/// The name under which users pass the memory for an output.
std::string destination_name(std::size_t output);

/// Whether kernels can take a tensor at its address.
bool is_aligned(const Device& device, const DeviceTensor& tensor);

/// The destinations, with null memory for those that kernels cannot write directly.
std::vector<DeviceTensor> directly_writable(const Device& device, std::span<const DeviceTensor> destinations,
                                            std::span<const DeviceTensor> inputs);

/// Throws invalid_input unless the destination of this output can hold the result.
void check_room(const DeviceTensor& destination, const DeviceTensor& result, std::size_t output);

/// Copies each result that is not yet in its destination.
void deliver(Device& device, std::span<DeviceTensor> results, std::span<const DeviceTensor> destinations);

}  // namespace gk::runtime
