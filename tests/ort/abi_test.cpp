// Our declarations of ONNX Runtime's interface, against its own headers.
#include "ort/abi.h"

#include <gtest/gtest.h>

#ifdef GK_HAS_ORT_HEADERS

#include <onnxruntime_c_api.h>

#include <type_traits>

namespace gk::ort {
namespace {

/// Whether a type of ours may stand for one of theirs. Enumerations count as ints, void as any class, and a
/// structure of abi.h as the one that it mirrors.
template <class Ours, class Theirs>
constexpr bool kSame = std::is_same_v<Ours, Theirs> || (std::is_void_v<Ours> && std::is_class_v<Theirs>);

template <class Ours, class Theirs>
  requires std::is_enum_v<Theirs>
constexpr bool kSame<Ours, Theirs> = sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Ours>;

template <class Ours, class Theirs>
constexpr bool kSame<Ours*, Theirs*> = std::is_const_v<Ours> == std::is_const_v<Theirs> &&
                                       kSame<std::remove_const_t<Ours>, std::remove_const_t<Theirs>>;

template <class Ours, class... OurArguments, class Theirs, class... TheirArguments, bool kNoexcept>
constexpr bool kSame<Ours(OurArguments...), Theirs(TheirArguments...) noexcept(kNoexcept)> =
    kSame<Ours, Theirs> && (kSame<OurArguments, TheirArguments> && ...);

template <>
constexpr bool kSame<abi::Table, OrtApi> = true;
template <>
constexpr bool kSame<abi::Table, OrtEpApi> = true;
template <>
constexpr bool kSame<abi::Ep, OrtEp> = true;
template <>
constexpr bool kSame<abi::EpFactory, OrtEpFactory> = true;
template <>
constexpr bool kSame<abi::NodeComputeInfo, OrtNodeComputeInfo> = true;
template <>
constexpr bool kSame<abi::NodeFusionOptions, OrtNodeFusionOptions> = true;

static_assert(!kSame<void (*)(const OrtNode*), void (*)(const OrtGraph*)>);
static_assert(!kSame<void (*)(int*), void (*)(std::size_t*)>);

#define EXPECT_ENTRY(table, slot, name, signature)                   \
  EXPECT_EQ(offsetof(table, name), (slot) * sizeof(void*)) << #name; \
  EXPECT_TRUE((kSame<std::add_pointer_t<signature>, decltype(table::name)>)) << #name;

TEST(OrtInterface, FunctionsHaveTheirSlotsAndSignatures) {
#define EXPECT_MAIN(slot, name, signature) EXPECT_ENTRY(OrtApi, slot, name, signature)
#define EXPECT_EP(slot, name, signature) EXPECT_ENTRY(OrtEpApi, slot, name, signature)
  GK_ORT_FUNCTIONS(EXPECT_MAIN);
  GK_ORT_EP_FUNCTIONS(EXPECT_EP);
}

#define EXPECT_FIELD(type, name)                                            \
  EXPECT_EQ(offsetof(abi::type, name), offsetof(Ort##type, name)) << #name; \
  EXPECT_TRUE((kSame<decltype(abi::type::name), decltype(Ort##type::name)>)) << #name

TEST(OrtInterface, StructuresHaveTheirFields) {
  ASSERT_EQ(abi::kVersion, ORT_API_VERSION);
  EXPECT_EQ(sizeof(abi::ApiBase), sizeof(OrtApiBase));
  EXPECT_FIELD(ApiBase, GetApi);
  EXPECT_FIELD(ApiBase, GetVersionString);

  EXPECT_EQ(sizeof(abi::NodeFusionOptions), sizeof(OrtNodeFusionOptions));
  EXPECT_FIELD(NodeFusionOptions, ort_version_supported);
  EXPECT_FIELD(NodeFusionOptions, drop_constant_initializers);

  EXPECT_EQ(sizeof(abi::NodeComputeInfo), sizeof(OrtNodeComputeInfo));
  EXPECT_FIELD(NodeComputeInfo, ort_version_supported);
  EXPECT_FIELD(NodeComputeInfo, CreateState);
  EXPECT_FIELD(NodeComputeInfo, Compute);
  EXPECT_FIELD(NodeComputeInfo, ReleaseState);

  EXPECT_EQ(sizeof(abi::Ep), sizeof(OrtEp));
  EXPECT_FIELD(Ep, ort_version_supported);
  EXPECT_FIELD(Ep, GetName);
  EXPECT_FIELD(Ep, GetCapability);
  EXPECT_FIELD(Ep, Compile);
  EXPECT_FIELD(Ep, ReleaseNodeComputeInfos);
  EXPECT_FIELD(Ep, OnRunStart);

  EXPECT_EQ(sizeof(abi::EpFactory), sizeof(OrtEpFactory));
  EXPECT_FIELD(EpFactory, ort_version_supported);
  EXPECT_FIELD(EpFactory, GetName);
  EXPECT_FIELD(EpFactory, GetVendor);
  EXPECT_FIELD(EpFactory, GetSupportedDevices);
  EXPECT_FIELD(EpFactory, CreateEp);
  EXPECT_FIELD(EpFactory, ReleaseEp);
  EXPECT_FIELD(EpFactory, GetVendorId);
  EXPECT_FIELD(EpFactory, GetVersion);
  EXPECT_FIELD(EpFactory, CreateAllocator);
  EXPECT_FIELD(EpFactory, ReleaseAllocator);
  EXPECT_FIELD(EpFactory, CreateDataTransfer);
  EXPECT_FIELD(EpFactory, IsStreamAware);
}

TEST(OrtInterface, ConstantsHaveTheirValues) {
  const std::pair<int, int> pairs[] = {{abi::failure, ORT_FAIL},
                                       {abi::invalid_argument, ORT_INVALID_ARGUMENT},
                                       {abi::not_implemented, ORT_NOT_IMPLEMENTED},
                                       {abi::invalid_graph, ORT_INVALID_GRAPH},
                                       {abi::info, ORT_LOGGING_LEVEL_INFO},
                                       {abi::warning, ORT_LOGGING_LEVEL_WARNING},
                                       {abi::tensor_value, ONNX_TYPE_TENSOR},
                                       {abi::sequence_value, ONNX_TYPE_SEQUENCE},
                                       {abi::optional_value, ONNX_TYPE_OPTIONAL},
                                       {abi::integer, ORT_OP_ATTR_INT},
                                       {abi::integers, ORT_OP_ATTR_INTS},
                                       {abi::real, ORT_OP_ATTR_FLOAT},
                                       {abi::reals, ORT_OP_ATTR_FLOATS},
                                       {abi::text, ORT_OP_ATTR_STRING},
                                       {abi::texts, ORT_OP_ATTR_STRINGS},
                                       {abi::graph, ORT_OP_ATTR_GRAPH},
                                       {abi::tensor, ORT_OP_ATTR_TENSOR},
                                       {abi::cpu, OrtHardwareDeviceType_CPU},
                                       {abi::device_allocator, OrtDeviceAllocator},
                                       {abi::default_memory, OrtMemTypeDefault}};
  for (const auto& pair : pairs) EXPECT_EQ(pair.first, pair.second) << "row " << &pair - pairs;
}

}  // namespace
}  // namespace gk::ort

#else

TEST(OrtInterface, MatchesTheHeaders) {
  GTEST_SKIP() << "ONNX Runtime's headers are missing: run scripts/setup-ort";
}

#endif
