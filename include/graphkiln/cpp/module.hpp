// Building and editing programs, as in c/build.h.
#pragma once

#include <graphkiln/cpp/argument.hpp>

namespace graphkiln {

struct operation : GRAPHKILN_HANDLE_BASE(operation) {
  using handle::handle;
  /// `attributes` is a printf format that gives JSON in which words need no quotes, as "{axes: [%i]}".
  template <class... Values>
  // NOLINTNEXTLINE(google-explicit-constructor)
  operation(const char* name, const char* attributes = nullptr, Values... values) {
    make(graphkiln_operation_create, name, attributes, values...);
  }

  std::string name() const {
    char text[1024];
    detail::check(graphkiln_operation_name(text, sizeof(text), get_handle_ptr()));
    return text;
  }
  /// As JSON.
  std::string attributes() const {
    return detail::to_string(detail::ask(graphkiln_operation_get_attributes, get_handle_ptr()));
  }

 protected:
  operation() = default;

  template <class... Values>
  void make(decltype(graphkiln_operation_create)* create, Values... values) {
    graphkiln_operation_t made = nullptr;
    detail::check(create(&made, values...));
    set_handle(made, own());
  }
};

/// An op builder, such as "gemm" or "einsum".
struct macro : operation {
  template <class... Values>
  explicit macro(const char* name, const char* options = nullptr, Values... values) {
    make(graphkiln_operation_create_macro, name, options, values...);
  }
};

struct instruction;
using instructions = GRAPHKILN_LIST(instruction, instructions);

struct instruction : GRAPHKILN_HANDLE_BASE(instruction) {
  using handle::handle;

  shape get_shape() const { return {detail::ask(graphkiln_instruction_get_shape, get_handle_ptr()), own()}; }
  operation get_operator() const {
    return {detail::ask(graphkiln_instruction_get_operation, get_handle_ptr()), own()};
  }
  std::string name() const { return get_operator().name(); }
  instructions inputs() const {
    return {detail::ask(graphkiln_instruction_get_inputs, get_handle_ptr()), own()};
  }
  /// The instructions that use it.
  instructions outputs() const {
    return {detail::ask(graphkiln_instruction_get_outputs, get_handle_ptr()), own()};
  }
  argument get_literal() const {
    return {detail::ask(graphkiln_instruction_get_literal, get_handle_ptr()), own()};
  }

  bool operator==(const instruction& other) const {
    return detail::ask(graphkiln_instruction_get_id, get_handle_ptr()) ==
           detail::ask(graphkiln_instruction_get_id, other.get_handle_ptr());
  }
  bool operator!=(const instruction& other) const { return !(*this == other); }
};

struct modules : GRAPHKILN_HANDLE_BASE(modules) {
  modules(graphkiln_modules_t pointer, own) : handle(pointer) {}
  modules(graphkiln_modules_t pointer, borrow) : handle(pointer, borrow()) {}
  template <class... Modules>
  modules(const Modules&... items) {  // NOLINT(google-explicit-constructor)
    const std::vector<graphkiln_module_t> pointers{items.get_handle_ptr()...};
    set_handle(detail::ask(graphkiln_modules_create, pointers.data(), pointers.size()), own());
  }
};

/// One that comes from a program keeps the program alive.
struct module {
  explicit module(graphkiln_module_t pointer, const std::shared_ptr<void>& owner = {})
      : pointer_(owner, pointer) {}
  module(graphkiln_module_t pointer, borrow) :module(pointer) {}

  graphkiln_module_t get_handle_ptr() const { return pointer_.get(); }
  void print() const { detail::check(graphkiln_module_print(get_handle_ptr())); }
  /// Each after those that it uses.
  instructions get_instructions() const {
    return {detail::ask(graphkiln_module_get_instructions, get_handle_ptr()), own()};
  }

  instruction add_parameter(const std::string& name, const shape& s) {
    return add(graphkiln_module_add_parameter, name.c_str(), s.get_handle_ptr());
  }
  /// Copies the buffer.
  instruction add_literal(const shape& s, const void* buffer) {
    return add(graphkiln_module_add_literal, s.get_handle_ptr(), static_cast<const char*>(buffer));
  }
  /// Memory for a custom operator to write.
  instruction add_allocation(const shape& s) {
    return add(graphkiln_module_add_allocation, s.get_handle_ptr());
  }
  instruction add_instruction(const operation& op, const instructions& args, const modules& bodies = {}) {
    return add(graphkiln_module_add_instruction_with_mod_args, op.get_handle_ptr(), args.get_handle_ptr(),
               bodies.get_handle_ptr());
  }
  instruction insert_instruction(const instruction& before, const operation& op, const instructions& args,
                                 const modules& bodies = {}) {
    return add(graphkiln_module_insert_instruction, before.get_handle_ptr(), op.get_handle_ptr(),
               args.get_handle_ptr(), bodies.get_handle_ptr());
  }
  instructions add_macro(const macro& builder, const instructions& args, const modules& bodies = {}) {
    return add_instruction(builder, args, bodies);
  }
  /// Replaces any earlier return.
  instruction add_return(const instructions& args) {
    return add(graphkiln_module_add_return, args.get_handle_ptr());
  }
  /// Redirects the uses of `from`, but those that `to` is computed from.
  void replace_instruction(const instruction& from, const instruction& to) {
    detail::check(
        graphkiln_module_replace_instruction(get_handle_ptr(), from.get_handle_ptr(), to.get_handle_ptr()));
  }

 private:
  template <class Function, class... Arguments>
  instruction add(Function function, Arguments... arguments) {
    return {detail::ask(function, get_handle_ptr(), arguments...), own()};
  }

  std::shared_ptr<graphkiln_module> pointer_;
};

}  // namespace graphkiln
