// Matrix products.
#include "import/onnx/operators/families.h"
#include "import/onnx/operators/fused_activation.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/linear.h"
#include "ops/builders/shape.h"

namespace gk::onnx {
namespace {

ops::GemmOptions gemm_options(const Node& node) {
  return {.alpha = node.real("alpha", 1),
          .beta = node.real("beta", 1),
          .transpose_a = node.flag("transA"),
          .transpose_b = node.flag("transB")};
}

Value matmul(Node& node) { return node.builder().matmul(node.input(0), node.input(1)); }

Value gemm(Node& node) {
  return ops::gemm(node.builder(), node.input(0), node.input(1, 2), node.optional_input(2),
                   gemm_options(node));
}

Value fused_gemm(Node& node) {
  return fused_activation(node, gemm(node),
                          {node.real("activation_alpha", 0), node.real("activation_beta", 0)});
}

Value fused_matmul(Node& node) {
  Builder& b = node.builder();
  const auto operand = [&](std::size_t index, std::string_view rotates) {
    return node.flag(rotates) ? ops::move_axis(b, node.input(index), 0, -2) : node.input(index);
  };
  Value left = operand(0, "transBatchA");
  return ops::gemm(b, left, operand(1, "transBatchB"), nullptr, gemm_options(node));
}

/// Multiplies each token by every group's matrix, then picks. That reads each matrix once, as gathering a
/// matrix for each token would not.
Value grouped_matmul(Node& node) {
  Builder& b = node.builder();
  Value groups = node.input(2, 2);
  Value bias = node.has_input(3) ? b.unsqueeze(node.input(3, 2), 1) : nullptr;
  Value all = ops::gemm(b, node.input(0, 2), node.input(1, 3), bias, gemm_options(node));
  return ops::gather_nd(b, b.swap_axes(all, 0, 1), b.unsqueeze(groups, 2), 1);
}

Value einsum(Node& node) { return ops::einsum(node.builder(), node.text("equation"), node.inputs()); }

Value determinant(Node& node) { return ops::determinant(node.builder(), node.input(0)); }

}  // namespace

void add_linear_algebra(Registry& registry) {
  registry.add(standard_domain, {
                                    {"Det", determinant},
                                    {"Einsum", einsum},
                                    {"Gemm", gemm},
                                    {"GroupedMatMul", grouped_matmul},
                                    {"MatMul", matmul},
                                });
  registry.add(microsoft_domain, {
                                     {"FusedGemm", fused_gemm},
                                     {"FusedMatMul", fused_matmul},
                                     {"TransposeMatMul", fused_matmul},
                                 });
}

}  // namespace gk::onnx
