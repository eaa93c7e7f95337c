// A header-only C++14 interface over graphkiln.h, with MIGraphX's class and member names.
//
// Copies of an object share its handle. A failure throws graphkiln::error.
#pragma once

#include <graphkiln/cpp/argument.hpp>
#include <graphkiln/cpp/core.hpp>
#include <graphkiln/cpp/custom.hpp>
#include <graphkiln/cpp/files.hpp>
#include <graphkiln/cpp/half.hpp>
#include <graphkiln/cpp/match.hpp>
#include <graphkiln/cpp/module.hpp>
#include <graphkiln/cpp/program.hpp>
#include <graphkiln/cpp/quantize.hpp>
#include <graphkiln/cpp/read.hpp>
#include <graphkiln/cpp/shape.hpp>
