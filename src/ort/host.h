// Calls into the ONNX Runtime that loaded the provider.
#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "base/tensor.h"
#include "ort/abi.h"

namespace gk::ort {

/// An object that ONNX Runtime made, and that the provider must release.
template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// A tensor of ONNX Runtime's, whose elements may be packed.
struct RawTensor {
  int data_type = 0;  ///< As in TensorProto.DataType.
  Ints shape;
  std::string_view bytes;
};

struct Host {
  /// The table is one of version abi::kVersion. `release` is a text such as "1.24.4".
  Host(const abi::Table* table, std::string_view release);

  /// Whether a fused node is given the outer values that only the bodies of its branches and loops read.
  bool passes_implicit_inputs;

#define GK_DECLARE(slot, name, signature) std::add_pointer_t<signature> name;
  GK_ORT_FUNCTIONS(GK_DECLARE)
  GK_ORT_EP_FUNCTIONS(GK_DECLARE)
#undef GK_DECLARE

  /// Throws `unsupported`, with ONNX Runtime's message, unless the status is null.
  void check(OrtStatus* status) const;

  /// The answer of a function that has one argument and one result.
  template <class Object, class Result>
  Result ask(OrtStatus* (*function)(Object*, Result*), std::type_identity_t<Object>* object) const {
    Result result{};
    check(function(object, &result));
    return result;
  }

  template <class Object, class Item>
  std::vector<Item> list(OrtStatus* (*count)(const Object*, std::size_t*),
                         OrtStatus* (*fill)(const Object*, Item*, std::size_t), const Object* object) const {
    std::vector<Item> items(ask(count, object));
    if (!items.empty()) check(fill(object, items.data(), items.size()));
    return items;
  }

  RawTensor view(const OrtValue* value) const;

  /// Runs the body of a callback, and turns its exception into a status.
  template <class Body>
  OrtStatus* guard(const Body& body) const noexcept {
    try {
      body();
      return nullptr;
    } catch (...) {
      return status_of_exception();
    }
  }

 private:
  OrtStatus* status_of_exception() const noexcept;
};

/// A session's log.
class Log {
 public:
  Log(const Host& host, const OrtLogger* logger) : host_(host), logger_(logger) {}
  void info(const std::string& message) const { write(abi::info, message); }
  void warn(const std::string& message) const { write(abi::warning, message); }
  /// Warns of the first few distinct lines, and gives the others as information.
  void warn(const std::vector<std::string>& lines) const;

 private:
  void write(abi::Severity severity, const std::string& message) const;

  const Host& host_;
  const OrtLogger* logger_;
};

}  // namespace gk::ort
