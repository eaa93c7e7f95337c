// The handles of instructions, and shapes as a listing has them.
#pragma once

#include "api/c/handles.h"
#include "api/listing/listing.h"

struct graphkiln_instruction {
  std::shared_ptr<gk::api::Listing> listing;
  gk::api::Node* node = nullptr;
};

struct graphkiln_instructions {
  std::vector<graphkiln_instruction> items;
};

struct graphkiln_operation {
  gk::api::Operation operation;
};

namespace gk::api {

graphkiln_instructions to_handles(const std::shared_ptr<Listing>& listing, const Nodes& nodes);

/// As Symbols::read_shape takes it.
Setting to_setting(const graphkiln_shape& shape);
/// With names for its dynamic dimensions, by which `symbols` knows them again.
graphkiln_shape to_shape(const ir::Type& type, const Symbols& symbols);

}  // namespace gk::api
