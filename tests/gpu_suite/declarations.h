// For checking the lists of targets/gpu/function_table.h against a vendor's headers.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <type_traits>
#include <vector>

namespace gk::gpu_suite {

/// How parameters are passed: by their sizes, and floats apart from integers and pointers.
template <class Status, class... Parameters>
std::vector<std::size_t> passing(Status (* /*function*/)(Parameters...)) {
  return {sizeof(Status), (sizeof(Parameters) + (std::is_floating_point_v<Parameters> ? 100 : 0))...};
}

template <class A, class B>
constexpr bool same(A a, B b) {
  return static_cast<long long>(a) == static_cast<long long>(b);
}

}  // namespace gk::gpu_suite

#define GK_CHECK_FUNCTION(name, ...)                                              \
  EXPECT_EQ(::gk::gpu_suite::passing(std::decay_t<decltype(::name)>()),           \
            ::gk::gpu_suite::passing(static_cast<int (*)(__VA_ARGS__)>(nullptr))) \
      << #name;
#define GK_CHECK_CONSTANT(name, value) static_assert((name) == (value));
