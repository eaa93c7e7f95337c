// The loop IR: a straight-line graph as kernels over buffers. Every target compiles from this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/module.h"

namespace gk::kir {

using ir::Fn;
using BufferId = int;
using NodeId = int;
inline constexpr int kNone = -1;

/// Flat memory. On a GPU it starts at a multiple of 256 bytes; on the CPU, of its element size.
struct Buffer {
  enum class Role : std::uint8_t {
    input,      ///< Parameter number `index`.
    output,     ///< Output number `index`.
    literal,    ///< The bytes of `literal`.
    weight,     ///< Written once, by a set-up kernel.
    temporary,  ///< Lives in the arena.
    status,     ///< int32 flags, one for each of Plan::faults.
  };
  Role role = Role::temporary;
  DType type = DType::f32;
  Expr elements;
  int index = 0;
  Tensor literal;

  /// Whether it never changes once the program is loaded.
  bool is_constant() const { return role == Role::literal || role == Role::weight; }
};

/// A strided array in a buffer, counted in elements. The stride of an axis of size 1 means nothing.
struct View {
  BufferId buffer = kNone;
  DType type = DType::f32;
  Expr offset;
  Dims dims;
  Dims strides;
};

/// One scalar operation. Operands come earlier in Kernel::nodes. `type` is never half or coded: a load widens
/// half to fp32, a store rounds it back, and coded buffers are u8.
struct Node {
  enum class Kind : std::uint8_t {
    constant,  ///< `real` if the type is a float, else `integer`.
    index,     ///< The int64 value of `expr`.
    in_range,  ///< Whether 0 <= expr < limit.
    load,      ///< buffer[expr]; or 0, reading nothing, where the bool args[0] is given and false.
    apply,     ///< fn(args), with operands of one type, but for select's condition.
    convert,   ///< args[0] as `type`, by way of `via` (so f32 by way of f16 rounds).
    /// The bits of args[0] stored as `via`, read as `as`, then widened to `type`. With
    /// Capabilities::converts_fp8, one of the two may be f8e4m3fn, which widens to fp32.
    bitcast,
    /// Gives the index variable `expr`, for later expressions, the integer args[0], plus `limit` if that is
    /// negative. If it is then outside [0, limit), the variable is 0 and the status `buffer`, unless that is
    /// kNone, gets 1 at position `integer`.
    bind_index,
    /// fn (add, mul, min, max) of args[0] over all of Kernel::reduce_axes. Later nodes may combine it with
    /// per-element values again, which takes another pass over those axes, as in softmax.
    reduce,
    anchor,  ///< The fp32 result of the kernel's anchor at the current axes; part number `integer`.
  };
  Kind kind = Kind::constant;
  DType type = DType::f32;
  std::vector<NodeId> args;
  Fn fn = Fn::add;
  Expr expr;
  Expr limit;
  BufferId buffer = kNone;
  DType via = DType::f32;
  DType as = DType::f32;
  double real = 0;
  std::int64_t integer = 0;

  bool operator==(const Node& other) const;
};

/// buffer[offset] = value, once for each point of the axes, and of the reduce axes too if `offset` uses them.
struct Store {
  BufferId buffer = kNone;
  Expr offset;
  NodeId value = kNone;
  /// For a scatter, whose points may collide: the function that merges the value with what is there.
  std::optional<Fn> combine;
  /// Only in a matmul: an in_range node over the column, where the store is made for some columns alone.
  NodeId guard = kNone;
};

/// Rows of a product that one pair of Moments covers.
inline constexpr std::int64_t kMomentRows = 16;

/// What a product leaves for the group norm that reads its result: the fp32 sum and sum of squares of each
/// block of kMomentRows rows and `columns` columns, as [rows / kMomentRows, n / columns, 2]. The buffer is
/// empty at sizes where this does not pay, and the norm then sums for itself.
struct Moments {
  BufferId buffer = kNone;
  std::int64_t columns = 0;
};

/// No anchor: the nodes are the whole kernel.
struct Loops {};

/// 4-bit weights, as in ops/narrow.h. Matmul::b holds the codes as u8 [1, 1, k / 2, n * parts], and these
/// views are [1, 1, k / group, n * parts].
///
/// If the target packs weights, each four bytes of codes hold rows 0, 2, 4, 6, 1, 3, 5, 7 from the lowest
/// bits up. There are then no zeros: `scales` has twice the rows, each scale followed by an offset, and a
/// weight is (code - 8) * scale + offset.
struct Int4 {
  std::int64_t group = 0;
  View scales;
  std::optional<View> zeros;
};

/// a[outer, inner, m, k] times b[outer, inner, k, n * parts]: two batch axes, whose strides may be 0. One of
/// the last two strides of each operand is 1. Operands have one type, or those of ops/narrow.h. The
/// kernel's axes are {outer, inner, m, n}. With two parts (a gated unit), part p at column j is column p * n
/// + j of the product.
struct Matmul {
  View a;
  View b;
  int parts = 1;
  std::optional<Int4> int4;
};

/// x[n, c, space...] with w[o, c / groups, window...], of types as in Matmul. The channel stride of x is 1,
/// and its other axes are dense around a pixel stride of c or more. w is dense in the order [o, window..., c]
/// if the target packs weights, or [window..., o] if it is depthwise. The kernel's axes are {pixel, o}, where
/// pixel counts row-major through {n, out...}.
struct Conv {
  View x;
  View w;
  Dims out;
  Ints strides;
  Ints dilations;
  Dims before;
  Dims after;
  std::int64_t groups = 1;

  bool is_depthwise() const { return groups > 1 && w.dims[0] == groups && w.dims[1] == 1; }
};

/// As Op::attention. q, k, v and out have one type and a last stride of 1. The bias has a float type of its
/// own, a last stride of 1, and strides of 0 where it is broadcast. The kernel has no axes, nodes or stores.
struct Attention {
  View q;
  View k;
  View v;
  std::optional<View> bias;
  View out;
  double scale = 1;
  bool causal = false;
  bool zero_masked = false;
  /// With Capabilities::converts_fp8, `out` may be f8e4m3fn instead: the result times this, saturated.
  double fp8_scale = 1;
  double softcap = 0;
  // Only after a target's `adapt` has asked for them.
  std::optional<View> key_bias;
  std::optional<std::int64_t> behind;
  std::optional<std::int64_t> ahead;
};

/// Normalises x[n, pixel, c], whose last stride is 1, over the pixels and each group of channels, less the
/// mean. The kernel's axes are {n, pixel, c}.
struct GroupNorm {
  View x;
  std::int64_t groups = 1;
  double epsilon = 0;
  std::optional<Moments> moments;
};

/// Op::scan, Op::topk or the form of Op::nms that marks boxes, with any strides. The kernel has no axes,
/// nodes or stores.
struct Sweep {
  ir::Op op = ir::Op::scan;
  View x;
  std::vector<View> bounds;  ///< The other operands of an nms.
  View out;
  std::int64_t axis = 0;
  Fn fn = Fn::add;       ///< Of a scan.
  bool largest = false;  ///< Of a top-k.
};

/// A loop variable and its extent. The variable of an extent of 1 is the constant 0.
struct Axis {
  Expr variable;
  Expr extent;
};

/// Any extent may be 0 at run time. With an empty axis nothing is stored; a reduction over nothing gives its
/// identity. No kernel reads a buffer that it writes, but through Store::combine.
struct Kernel {
  std::string name;                  ///< An identifier made from its operators, as "conv_add_relu".
  std::vector<std::string> origins;  ///< The model's nodes that it computes. Never print them into code.
  std::variant<Loops, Matmul, Conv, Attention, GroupNorm, Sweep> anchor;
  std::vector<Axis> axes;         ///< Outermost first. Loops have at least one, in their first store's order.
  std::vector<Axis> reduce_axes;  ///< Only in Loops. Outermost first, in the order of the largest load.
  std::vector<Node> nodes;        ///< With an anchor, its epilogue.
  std::vector<Store> stores;
  std::vector<View> results;  ///< What it writes, in the dimensions of the graph's values. Only for tracing.
  /// None or one, before a matmul: Loops that reduce along each row of `a` and write it, as a norm does.
  std::vector<Kernel> prologue;
  std::optional<Moments> moments;  ///< Of the one store of a product.
};

struct Plan {
  std::vector<Buffer> buffers;
  /// In running order. The first `setup_count` run once, with no symbols, and turn literals into weights.
  std::vector<Kernel> kernels;
  std::size_t setup_count = 0;
  /// The message for each flag of the status buffer.
  std::vector<std::string> faults;
  /// Slow paths that the user should know of.
  std::vector<std::string> notes;
};

/// The buffers that a kernel reads and writes, without repeats or the status buffer.
std::vector<BufferId> reads(const Kernel& kernel);
std::vector<BufferId> writes(const Kernel& kernel);

/// Where an anchor that has no epilogue writes; otherwise null.
const View* direct_output(const Kernel& kernel);

/// The symbols that a kernel and the sizes of its buffers depend on.
std::vector<Expr> symbols_of(const Plan& plan, const Kernel& kernel);

/// `expr` as a view over the kernel's axes, if it is linear in them.
std::optional<View> as_view(const Plan& plan, const Kernel& kernel, BufferId buffer, Expr expr);

/// An epilogue that vendor libraries can express: out = activation(anchor + bias + residual). The views are
/// over the kernel's axes, with a last stride of 1; the other strides of the bias are 0.
struct SimpleEpilogue {
  std::optional<View> bias;
  std::optional<View> residual;
  std::optional<Fn> activation;  ///< relu, gelu, gelu_tanh, silu, sigmoid or tanh.
  View out;
};
std::optional<SimpleEpilogue> as_simple_epilogue(const Plan& plan, const Kernel& kernel);

/// The least memory traffic and the arithmetic of a kernel.
Expr bytes_moved(const Plan& plan, const Kernel& kernel);
Expr operation_count(const Kernel& kernel);

std::string to_string(const Plan& plan, const Kernel& kernel);
std::string to_string(const Plan& plan);

}  // namespace gk::kir
