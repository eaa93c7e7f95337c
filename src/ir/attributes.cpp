#include "ir/attributes.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/hash.h"

namespace gk::ir {
namespace {

using Entry = Attributes::Entry;

const Entry* find(const std::vector<Entry>& entries, std::string_view name) {
  const auto entry =
      std::find_if(entries.begin(), entries.end(), [&](const Entry& e) { return e.name == name; });
  return entry == entries.end() ? nullptr : &*entry;
}

template <class T>
const T& get(const std::vector<Entry>& entries, std::string_view name) {
  const Entry* entry = find(entries, name);
  if (entry == nullptr) fail(ErrorKind::internal, "the attribute '{}' is missing", name);
  const T* value = std::get_if<T>(&entry->value);
  if (value == nullptr) fail(ErrorKind::internal, "the attribute '{}' has the wrong type", name);
  return *value;
}

struct ValueHash {
  std::uint64_t operator()(double value) const { return std::bit_cast<std::uint64_t>(value + 0.0); }
  std::uint64_t operator()(const std::string& value) const { return hash_text(0, value); }
  std::uint64_t operator()(Expr value) const { return value.hash(); }
  template <class T>
  std::uint64_t operator()(const std::vector<T>& values) const {
    std::uint64_t hash = 0;
    for (const T& value : values) hash = mix_hash(hash, (*this)(value));
    return hash;
  }
  template <class T>
  std::uint64_t operator()(const T& value) const {
    return static_cast<std::uint64_t>(value);
  }
};

}  // namespace

Entry::Entry(std::string_view name, std::int64_t value) : name(name), value(value) {}
Entry::Entry(std::string_view name, int value) : Entry(name, std::int64_t{value}) {}
Entry::Entry(std::string_view name, bool value) : Entry(name, static_cast<std::int64_t>(value)) {}
Entry::Entry(std::string_view name, double value) : name(name), value(value) {}
Entry::Entry(std::string_view name, const char* value) : Entry(name, std::string(value)) {}
Entry::Entry(std::string_view name, const std::string& value) : name(name), value(value) {}
Entry::Entry(std::string_view name, DType value) : name(name), value(value) {}
Entry::Entry(std::string_view name, Fn value) : name(name), value(value) {}
Entry::Entry(std::string_view name, Expr value) : name(name), value(value) {}
Entry::Entry(std::string_view name, const Ints& value) : name(name), value(value) {}
Entry::Entry(std::string_view name, const Dims& value) : name(name), value(value) {}
Entry::Entry(const Entry& other) = default;
Entry& Entry::operator=(const Entry& other) = default;
Entry::~Entry() = default;

Attributes::Attributes() = default;
Attributes::Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}
Attributes::Attributes(const Attributes& other) = default;
Attributes::Attributes(Attributes&& other) noexcept = default;
Attributes& Attributes::operator=(const Attributes& other) = default;
Attributes& Attributes::operator=(Attributes&& other) noexcept = default;
Attributes::~Attributes() = default;

bool Attributes::has(std::string_view name) const { return find(entries_, name) != nullptr; }
std::int64_t Attributes::integer(std::string_view name) const { return get<std::int64_t>(entries_, name); }
bool Attributes::flag(std::string_view name) const { return has(name) && integer(name) != 0; }
double Attributes::real(std::string_view name) const { return get<double>(entries_, name); }
const std::string& Attributes::text(std::string_view name) const { return get<std::string>(entries_, name); }
DType Attributes::type(std::string_view name) const { return get<DType>(entries_, name); }
Fn Attributes::fn(std::string_view name) const { return get<Fn>(entries_, name); }
Expr Attributes::expr(std::string_view name) const { return get<Expr>(entries_, name); }
const Ints& Attributes::ints(std::string_view name) const { return get<Ints>(entries_, name); }
const Dims& Attributes::dims(std::string_view name) const { return get<Dims>(entries_, name); }

void Attributes::set(const Entry& entry) {
  for (Entry& old : entries_) {
    if (old.name == entry.name) {
      old = entry;
      return;
    }
  }
  entries_.push_back(entry);
}

void Attributes::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.name == name; });
}

bool Attributes::operator==(const Attributes& other) const {
  return entries_.size() == other.entries_.size() &&
         std::all_of(entries_.begin(), entries_.end(), [&](const Entry& entry) {
           const Entry* twin = find(other.entries_, entry.name);
           return twin != nullptr && twin->value == entry.value;
         });
}

std::uint64_t Attributes::hash() const {
  std::uint64_t hash = 0;
  for (const Entry& entry : entries_) hash += hash_text(std::visit(ValueHash{}, entry.value), entry.name);
  return hash;
}

}  // namespace gk::ir
