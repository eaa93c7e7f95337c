// The part of ONNX Runtime's binary interface that the provider uses, so that building needs none of its
// headers. tests/ort holds every slot, signature, field and constant against the real ones.
#pragma once

#include <cstddef>
#include <cstdint>

struct OrtEpDevice;
struct OrtEpGraphSupportInfo;
struct OrtExternalInitializerInfo;
struct OrtGraph;
struct OrtHardwareDevice;
struct OrtKernelContext;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtMemoryInfo;
struct OrtNode;
struct OrtOpAttr;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtTypeInfo;
struct OrtValue;
struct OrtValueInfo;

namespace gk::ort::abi {

/// That of ONNX Runtime 1.24. Later releases only append to the tables.
inline constexpr std::uint32_t kVersion = 24;

enum ErrorCode : int { failure = 1, invalid_argument = 2, not_implemented = 9, invalid_graph = 10 };
enum Severity : int { info = 1, warning = 2 };
enum ValueKind : int { tensor_value = 1, sequence_value = 2, optional_value = 6 };
enum AttributeKind : int { integer = 1, integers, real, reals, text, texts, graph, tensor };
enum HardwareKind : int { cpu = 0 };
enum AllocatorKind : int { device_allocator = 0 };
enum MemoryKind : int { default_memory = 0 };

/// A table of functions, of which only some are declared.
struct Table;
/// The slot of a callback that is optional, and left null.
using Unused = void*;

struct ApiBase {
  const Table* (*GetApi)(std::uint32_t version);
  const char* (*GetVersionString)();
};

struct NodeFusionOptions {
  std::uint32_t ort_version_supported = kVersion;
  bool drop_constant_initializers = false;
};

struct NodeComputeInfo {
  std::uint32_t ort_version_supported = kVersion;
  OrtStatus* (*CreateState)(NodeComputeInfo*, void* context, void** state) = nullptr;
  OrtStatus* (*Compute)(NodeComputeInfo*, void* state, OrtKernelContext*) = nullptr;
  void (*ReleaseState)(NodeComputeInfo*, void* state) = nullptr;
};

struct Ep {
  std::uint32_t ort_version_supported = kVersion;
  const char* (*GetName)(const Ep*) = nullptr;
  OrtStatus* (*GetCapability)(Ep*, const OrtGraph*, OrtEpGraphSupportInfo*) = nullptr;
  OrtStatus* (*Compile)(Ep*, const OrtGraph**, const OrtNode** fused, std::size_t count, NodeComputeInfo**,
                        OrtNode** context_nodes) = nullptr;
  void (*ReleaseNodeComputeInfos)(Ep*, NodeComputeInfo**, std::size_t count) = nullptr;
  Unused layouts_and_options[3] = {};
  OrtStatus* (*OnRunStart)(Ep*, const void* run_options) = nullptr;
  Unused rest[6] = {};
};

struct EpFactory {
  std::uint32_t ort_version_supported = kVersion;
  const char* (*GetName)(const EpFactory*) = nullptr;
  const char* (*GetVendor)(const EpFactory*) = nullptr;
  OrtStatus* (*GetSupportedDevices)(EpFactory*, const OrtHardwareDevice* const*, std::size_t count,
                                    OrtEpDevice**, std::size_t room, std::size_t* made) = nullptr;
  OrtStatus* (*CreateEp)(EpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                         std::size_t count, const OrtSessionOptions*, const OrtLogger*, Ep**) = nullptr;
  void (*ReleaseEp)(EpFactory*, Ep*) = nullptr;
  std::uint32_t (*GetVendorId)(const EpFactory*) = nullptr;
  const char* (*GetVersion)(const EpFactory*) = nullptr;
  Unused compiled_models = nullptr;
  OrtStatus* (*CreateAllocator)(EpFactory*, const void* memory, const OrtKeyValuePairs*, void**) = nullptr;
  void (*ReleaseAllocator)(EpFactory*, void*) = nullptr;
  OrtStatus* (*CreateDataTransfer)(EpFactory*, void**) = nullptr;
  bool (*IsStreamAware)(const EpFactory*) = nullptr;
  Unused rest[5] = {};
};

}  // namespace gk::ort::abi

// clang-format off
/// X(slot, name, signature) for each function that is used of OrtApi.
#define GK_ORT_FUNCTIONS(X) \
  X(0, CreateStatus, OrtStatus*(abi::ErrorCode, const char*)) \
  X(2, GetErrorMessage, const char*(const OrtStatus*)) \
  X(12, CloneSessionOptions, OrtStatus*(const OrtSessionOptions*, OrtSessionOptions**)) \
  X(49, CreateTensorWithDataAsOrtValue, OrtStatus*(const OrtMemoryInfo*, void*, std::size_t, const std::int64_t*, std::size_t, int, OrtValue**)) \
  X(51, GetTensorMutableData, OrtStatus*(OrtValue*, void**)) \
  X(55, CastTypeInfoToTensorInfo, OrtStatus*(const OrtTypeInfo*, const OrtTensorTypeAndShapeInfo**)) \
  X(56, GetOnnxTypeFromTypeInfo, OrtStatus*(const OrtTypeInfo*, abi::ValueKind*)) \
  X(60, GetTensorElementType, OrtStatus*(const OrtTensorTypeAndShapeInfo*, int*)) \
  X(61, GetDimensionsCount, OrtStatus*(const OrtTensorTypeAndShapeInfo*, std::size_t*)) \
  X(62, GetDimensions, OrtStatus*(const OrtTensorTypeAndShapeInfo*, std::int64_t*, std::size_t)) \
  X(63, GetSymbolicDimensions, OrtStatus*(const OrtTensorTypeAndShapeInfo*, const char**, std::size_t)) \
  X(65, GetTensorTypeAndShape, OrtStatus*(const OrtValue*, OrtTensorTypeAndShapeInfo**)) \
  X(69, CreateCpuMemoryInfo, OrtStatus*(abi::AllocatorKind, abi::MemoryKind, OrtMemoryInfo**)) \
  X(90, KernelContext_GetInput, OrtStatus*(const OrtKernelContext*, std::size_t, const OrtValue**)) \
  X(91, KernelContext_GetOutput, OrtStatus*(OrtKernelContext*, std::size_t, const std::int64_t*, std::size_t, OrtValue**)) \
  X(93, ReleaseStatus, void(OrtStatus*)) \
  X(94, ReleaseMemoryInfo, void(OrtMemoryInfo*)) \
  X(96, ReleaseValue, void(OrtValue*)) \
  X(99, ReleaseTensorTypeAndShapeInfo, void(OrtTensorTypeAndShapeInfo*)) \
  X(100, ReleaseSessionOptions, void(OrtSessionOptions*)) \
  X(150, AddInitializer, OrtStatus*(OrtSessionOptions*, const char*, const OrtValue*)) \
  X(247, Logger_LogMessage, OrtStatus*(const OrtLogger*, abi::Severity, const char*, const char*, int, const char*)) \
  X(272, ReadOpAttr, OrtStatus*(const OrtOpAttr*, abi::AttributeKind, void*, std::size_t, std::size_t*)) \
  X(289, GetValueInfoName, OrtStatus*(const OrtValueInfo*, const char**)) \
  X(290, GetValueInfoTypeInfo, OrtStatus*(const OrtValueInfo*, const OrtTypeInfo**)) \
  X(298, GetKeyValuePairs, void(const OrtKeyValuePairs*, const char* const**, const char* const**, std::size_t*)) \
  X(300, ReleaseKeyValuePairs, void(OrtKeyValuePairs*)) \
  X(307, HardwareDevice_Type, abi::HardwareKind(const OrtHardwareDevice*)) \
  X(317, GetEpApi, const abi::Table*()) \
  X(318, GetTensorSizeInBytes, OrtStatus*(const OrtValue*, std::size_t*)) \
  X(326, ValueInfo_GetInitializerValue, OrtStatus*(const OrtValueInfo*, const OrtValue**)) \
  X(327, ValueInfo_GetExternalInitializerInfo, OrtStatus*(const OrtValueInfo*, OrtExternalInitializerInfo**)) \
  X(331, ValueInfo_IsConstantInitializer, OrtStatus*(const OrtValueInfo*, bool*)) \
  X(334, Graph_GetModelPath, OrtStatus*(const OrtGraph*, const char**)) \
  X(336, Graph_GetNumOperatorSets, OrtStatus*(const OrtGraph*, std::size_t*)) \
  X(337, Graph_GetOperatorSets, OrtStatus*(const OrtGraph*, const char**, std::int64_t*, std::size_t)) \
  X(338, Graph_GetNumInputs, OrtStatus*(const OrtGraph*, std::size_t*)) \
  X(339, Graph_GetInputs, OrtStatus*(const OrtGraph*, const OrtValueInfo**, std::size_t)) \
  X(340, Graph_GetNumOutputs, OrtStatus*(const OrtGraph*, std::size_t*)) \
  X(341, Graph_GetOutputs, OrtStatus*(const OrtGraph*, const OrtValueInfo**, std::size_t)) \
  X(342, Graph_GetNumInitializers, OrtStatus*(const OrtGraph*, std::size_t*)) \
  X(343, Graph_GetInitializers, OrtStatus*(const OrtGraph*, const OrtValueInfo**, std::size_t)) \
  X(344, Graph_GetNumNodes, OrtStatus*(const OrtGraph*, std::size_t*)) \
  X(345, Graph_GetNodes, OrtStatus*(const OrtGraph*, const OrtNode**, std::size_t)) \
  X(346, Graph_GetParentNode, OrtStatus*(const OrtGraph*, const OrtNode**)) \
  X(349, Node_GetName, OrtStatus*(const OrtNode*, const char**)) \
  X(350, Node_GetOperatorType, OrtStatus*(const OrtNode*, const char**)) \
  X(351, Node_GetDomain, OrtStatus*(const OrtNode*, const char**)) \
  X(353, Node_GetNumInputs, OrtStatus*(const OrtNode*, std::size_t*)) \
  X(354, Node_GetInputs, OrtStatus*(const OrtNode*, const OrtValueInfo**, std::size_t)) \
  X(355, Node_GetNumOutputs, OrtStatus*(const OrtNode*, std::size_t*)) \
  X(356, Node_GetOutputs, OrtStatus*(const OrtNode*, const OrtValueInfo**, std::size_t)) \
  X(357, Node_GetNumImplicitInputs, OrtStatus*(const OrtNode*, std::size_t*)) \
  X(358, Node_GetImplicitInputs, OrtStatus*(const OrtNode*, const OrtValueInfo**, std::size_t)) \
  X(359, Node_GetNumAttributes, OrtStatus*(const OrtNode*, std::size_t*)) \
  X(360, Node_GetAttributes, OrtStatus*(const OrtNode*, const OrtOpAttr**, std::size_t)) \
  X(362, OpAttr_GetTensorAttributeAsOrtValue, OrtStatus*(const OrtOpAttr*, OrtValue**)) \
  X(363, OpAttr_GetType, OrtStatus*(const OrtOpAttr*, abi::AttributeKind*)) \
  X(364, OpAttr_GetName, OrtStatus*(const OrtOpAttr*, const char**)) \
  X(365, Node_GetNumSubgraphs, OrtStatus*(const OrtNode*, std::size_t*)) \
  X(366, Node_GetSubgraphs, OrtStatus*(const OrtNode*, const OrtGraph**, std::size_t, const char**)) \
  X(368, Node_GetEpName, OrtStatus*(const OrtNode*, const char**)) \
  X(369, ReleaseExternalInitializerInfo, void(OrtExternalInitializerInfo*)) \
  X(370, ExternalInitializerInfo_GetFilePath, const char*(const OrtExternalInitializerInfo*)) \
  X(371, ExternalInitializerInfo_GetFileOffset, std::int64_t(const OrtExternalInitializerInfo*)) \
  X(378, GetTensorData, OrtStatus*(const OrtValue*, const void**)) \
  X(379, GetSessionOptionsConfigEntries, OrtStatus*(const OrtSessionOptions*, OrtKeyValuePairs**)) \
  X(390, TensorTypeAndShape_HasShape, bool(const OrtTensorTypeAndShapeInfo*))

/// The same of OrtEpApi.
#define GK_ORT_EP_FUNCTIONS(X) \
  X(0, CreateEpDevice, OrtStatus*(abi::EpFactory*, const OrtHardwareDevice*, const OrtKeyValuePairs*, const OrtKeyValuePairs*, OrtEpDevice**)) \
  X(2, EpGraphSupportInfo_AddNodesToFuse, OrtStatus*(OrtEpGraphSupportInfo*, const OrtNode* const*, std::size_t, const abi::NodeFusionOptions*))
// clang-format on
