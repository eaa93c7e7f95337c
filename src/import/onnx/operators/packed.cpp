// Operators on codes packed into bytes. Weights that no kernel reads packed are expanded when they are
// loaded.
#include <array>
#include <bit>

#include "import/onnx/operators/families.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/gguf.h"
#include "ops/builders/packing.h"
#include "ops/builders/quantization.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"
#include "ops/narrow.h"

namespace gk::onnx {
namespace {

std::int64_t positive(const Node& node, std::string_view name) {
  const std::int64_t value = node.integer(name);
  if (value < 1) invalid("its {} must be positive, but is {}", name, value);
  return value;
}

Value byte_input(const Node& node, std::size_t index) {
  Value x = node.input(index);
  if (x->dtype() != DType::u8) invalid("its input {} must hold uint8, but holds {}", index, x->dtype());
  return x;
}

DType checked_word(DType type) {
  if (type != DType::u8 && type != DType::u32) invalid("its words must be uint8 or uint32, but are {}", type);
  return type;
}

ops::Packing read_packing(const Node& node) {
  if (!node.has("bits")) return {node.integer("radix"), node.integer("group_size")};
  const std::int64_t bits = positive(node, "bits");
  if (bits > 8) invalid("its codes may have at most 8 bits, but have {}", bits);
  return {std::int64_t{1} << bits, 1};
}

Value pack(Node& node) {
  Builder& b = node.builder();
  const std::int64_t axis = node.integer("axis", -1);
  Value codes = ops::move_axis(b, byte_input(node, 0), axis, -1);
  const DType word = checked_word(node.dtype("output_type", DType::u8));
  return ops::move_axis(b, ops::pack(b, codes, read_packing(node), word), -1, axis);
}

Value unpack(Node& node) {
  Builder& b = node.builder();
  const std::int64_t axis = node.integer("axis", -1);
  Value words = ops::move_axis(b, node.input(0), axis, -1);
  checked_word(words->dtype());
  const Expr count = ops::read_sizes(b, node.scalar_input(1))[0];
  return ops::move_axis(b, ops::unpack(b, words, read_packing(node), count), -1, axis);
}

Value dequantize_packed(Node& node) {
  Builder& b = node.builder();
  constexpr std::string_view prefix = "gguf:";
  const std::string_view name = node.text("format");
  if (!name.starts_with(prefix)) invalid("{} is not a format of packed data", quote(name));
  Value values = ops::decode_gguf(b, byte_input(node, 0), name.substr(prefix.size()));
  return b.convert(b.reshape(values, to_dims(node.ints("shape"))), node.dtype("output_dtype", DType::f32));
}

/// The first `count` codes of each of `rows` rows, which are padded to whole bytes.
Value code_rows(Builder& b, Value bytes, std::int64_t bits, Expr rows, Expr count) {
  Value codes =
      b.reshape(ops::bit_fields(b, bytes, bits), {rows, floor_div(bytes->elements() * (8 / bits), rows)});
  return b.slice(codes, 1, 0, count);
}

/// Input 0 times the transpose of `weights`.
Value project(Node& node, Value weights) {
  Builder& b = node.builder();
  return b.matmul(node.input(0), b.swap_axes(b.convert(weights, node.input(0)->dtype()), 0, 1));
}

/// The zero points of MatMulNBits as [rows, blocks], or null.
Value block_zero_points(Node& node, std::int64_t bits, Expr rows, Expr blocks) {
  Value given = node.optional_input(3);
  if (given == nullptr) return nullptr;
  Builder& b = node.builder();
  return is_float(given->dtype()) ? b.reshape(given, {rows, blocks})
                                  : code_rows(b, byte_input(node, 3), bits, rows, blocks);
}

/// Its codes are laid out as those of a product with 4-bit weights, but transposed.
Value project_int4(Node& node, Expr rows, Expr depth, Expr blocks) {
  Builder& b = node.builder();
  const auto transposed = [&](Value x, Expr columns) {
    return x == nullptr ? nullptr : b.swap_axes(b.reshape(x, {rows, columns}), 0, 1);
  };
  const ops::Int4Weights weights{transposed(byte_input(node, 1), floor_div(depth, 2)),
                                 transposed(node.input(2), blocks),
                                 transposed(block_zero_points(node, 4, rows, blocks), blocks)};
  return ops::int4_matmul(b, node.input(0), weights, node.input(0)->dtype());
}

Value matmul_n_bits(Node& node) {
  Builder& b = node.builder();
  const std::int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    unsupported("its weights must have 2, 4 or 8 bits, but have {}", bits);
  const std::int64_t block = positive(node, "block_size");
  const Expr rows = positive(node, "N");
  const Expr depth = positive(node, "K");
  const Expr blocks = ceil_div(depth, block);
  const bool has_groups = block >= ops::min_int4_group &&
                          std::has_single_bit(static_cast<std::uint64_t>(block)) && blocks * block == depth &&
                          !node.has_input(4);
  if (bits == 4 && has_groups && node.input(0)->rank() > 1 &&
      compute_type(node.input(0)->dtype()) == DType::f32)
    return ops::scale_and_shift(b, project_int4(node, rows, depth, blocks), nullptr, node.optional_input(5));

  Value codes = code_rows(b, byte_input(node, 1), bits, rows, depth);
  const auto spread = [&](Value by_block) {
    by_block = b.reshape(by_block, {rows, blocks});
    if (node.has_input(4)) return b.gather(by_block, b.slice(node.input(4, 1), 0, 0, depth), 1);
    return ops::spread_parameter(b, by_block, codes, 1, block);
  };
  Value given = block_zero_points(node, bits, rows, blocks);
  Value zero_point = given != nullptr ? spread(given) : b.integer(std::int64_t{1} << (bits - 1));
  Value y = project(node, ops::dequantize(b, codes, {spread(node.input(2)), zero_point}));
  return ops::scale_and_shift(b, y, nullptr, node.optional_input(5));
}

constexpr std::array<double, 16> fp4_levels{0,    1.0 / 192,  2.0 / 3,  1,  1.0 / 3,  0.5,  1.0 / 6,  0.25,
                                            -0.0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25};
constexpr std::array<double, 16> normal_float_levels{-1,
                                                     -0.6961928010,
                                                     -0.5250730515,
                                                     -0.3949174881,
                                                     -0.2844413817,
                                                     -0.1847734302,
                                                     -0.0910500363,
                                                     0,
                                                     0.0795802996,
                                                     0.1609302014,
                                                     0.2461123019,
                                                     0.3379152417,
                                                     0.4407098293,
                                                     0.5626170039,
                                                     0.7229568362,
                                                     1};

Value matmul_bnb4(Node& node) {
  Builder& b = node.builder();
  const Dims dims{positive(node, "N"), positive(node, "K")};
  // The high half of each byte comes first.
  Value pairs = b.slice(ops::bit_fields(b, byte_input(node, 1), 4), -1, 1, 2, -1);
  Value codes = b.slice(ops::ravel(b, pairs), 0, 0, product(dims));
  Value levels = ops::look_up(b, codes, node.integer("quant_type") == 0 ? fp4_levels : normal_float_levels);
  Value scale =
      ops::spread_parameter(b, ops::ravel(b, node.input(2)), levels, 0, positive(node, "block_size"));
  Value weights = b.reshape(ops::dequantize(b, levels, {scale}), dims);
  return project(node, node.flag("transB", true) ? weights : b.swap_axes(weights, 0, 1));
}

}  // namespace

void add_packed(Registry& registry) {
  registry.add(standard_domain,
               {{"DequantizePacked", dequantize_packed}, {"Pack", pack}, {"Unpack", unpack}});
  registry.add(microsoft_domain, {{"MatMulBnb4", matmul_bnb4}, {"MatMulNBits", matmul_n_bits}});
}

}  // namespace gk::onnx
