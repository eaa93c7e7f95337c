// What ONNX Runtime asks of a plugin. libgraphkiln.so holds the provider, so that a process has one set of
// devices and threads; libgraphkiln_ort.so gives these two the names that ONNX Runtime looks for.
#pragma once

#include "ort/abi.h"

extern "C" {
[[gnu::visibility("default")]] OrtStatus* graphkiln_private_create_ort_factory(
    const gk::ort::abi::ApiBase* base, gk::ort::abi::EpFactory** factory);
[[gnu::visibility("default")]] void graphkiln_private_release_ort_factory(gk::ort::abi::EpFactory* factory);
}
