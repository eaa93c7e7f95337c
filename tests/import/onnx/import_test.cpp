// What the importer builds. Its results are checked against ONNX's tests and ONNX Runtime in tests/python.
#include "import/onnx/import.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"

namespace gk::onnx {
namespace {

using ir::Op;
using protozero::pbf_writer;
using testing::ElementsAre;
using testing::HasSubstr;

/// Writes a model at opset 18. A dimension is a name, or a size if it starts with a digit.
class Writer {
 public:
  Writer& input(const std::string& name, const std::vector<std::string>& dims) {
    pbf_writer graph(graph_);
    pbf_writer info(graph, 11);
    info.add_string(1, name);
    pbf_writer type(info, 2);
    pbf_writer tensor(type, 1);
    tensor.add_int32(1, 1);
    pbf_writer shape(tensor, 2);
    for (const std::string& dim : dims) {
      pbf_writer dimension(shape, 1);
      if (std::isdigit(dim[0]) != 0) {
        dimension.add_int64(1, std::stoll(dim));
      } else {
        dimension.add_string(2, dim);
      }
    }
    return *this;
  }

  Writer& sizes(const std::string& name, const Ints& values) {
    pbf_writer graph(graph_);
    pbf_writer tensor(graph, 5);
    tensor.add_int64(1, std::ssize(values));
    tensor.add_int32(2, 7);
    tensor.add_packed_int64(7, values.begin(), values.end());
    tensor.add_string(8, name);
    return *this;
  }

  Writer& node(const std::string& output, const std::string& op, const std::vector<std::string>& inputs) {
    pbf_writer graph(graph_);
    pbf_writer node(graph, 1);
    for (const std::string& input : inputs) node.add_string(1, input);
    node.add_string(2, output);
    node.add_string(4, op);
    return *this;
  }

  ir::Module import(const std::string& output, const ImportOptions& options = {}) const {
    std::string graph = graph_;
    pbf_writer graph_writer(graph);
    pbf_writer(graph_writer, 12).add_string(1, output);
    std::string model;
    pbf_writer writer(model);
    writer.add_int64(1, 8);
    writer.add_message(7, graph);
    pbf_writer(writer, 8).add_int64(2, 18);
    return import_bytes(std::as_bytes(std::span(model)), "", options);
  }

 private:
  std::string graph_;
};

Ints hints_of(const ir::Module& module, std::size_t parameter = 0) {
  Ints hints;
  for (const Expr dim : module.parameters()[parameter]->dims()) hints.push_back(dim.hint());
  return hints;
}

std::string result_dims(const ir::Module& module) { return to_string(module.outputs()[0].value->dims()); }

std::int64_t count(const ir::Module& module, Op op) {
  const ir::Values all = module.sorted();
  return std::count_if(all.begin(), all.end(), [&](ir::Value value) { return value->is(op); });
}

TEST(OnnxImport, ShapeArithmeticLeavesOnlyAReshape) {
  const ir::Module module = import_file("tests/cases/dyn_shape_gather_concat_reshape/model.onnx");
  EXPECT_EQ(count(module, Op::read_size), 0);
  EXPECT_EQ(count(module, Op::gather), 0);
}

TEST(OnnxImport, ReshapeResolvesItsMarkersSymbolically) {
  Writer model;
  model.input("x", {"b", "s", "6"}).sizes("shape", {0, -1, 3}).node("y", "Reshape", {"x", "shape"});
  EXPECT_EQ(result_dims(model.import("y")), "{b, 2*s, 3}");
}

TEST(OnnxImport, PaddingToAMultipleIsKnownToDivide) {
  Writer model;
  model.input("x", {"s"}).sizes("four", {4}).node("length", "Shape", {"x"});
  model.node("negated", "Neg", {"length"}).node("missing", "Mod", {"negated", "four"});
  model.node("padded", "Add", {"length", "missing"}).node("rest", "Mod", {"padded", "four"});
  EXPECT_EQ(result_dims(model.node("y", "ConstantOfShape", {"rest"}).import("y")), "{0}");
}

TEST(OnnxImport, NearestUpsamplingByAWholeFactorIsAView) {
  Writer model;
  model.input("x", {"1", "4", "h", "w"}).sizes("factors", {1, 1, 2, 3}).node("shape", "Shape", {"x"});
  model.node("sizes", "Mul", {"shape", "factors"}).node("y", "Resize", {"x", "", "", "sizes"});
  const ir::Module module = model.import("y");
  EXPECT_EQ(result_dims(module), "{1, 4, 2*h, 3*w}");
  for (ir::Value value : module.sorted()) EXPECT_TRUE(value->is(Op::param) || ir::is_view(value->op));
}

TEST(OnnxImport, InstructionsNameTheirNode) {
  const ir::Module module = Writer().input("x", {"2"}).node("curve", "Softplus", {"x"}).import("curve");
  for (ir::Value value : module.sorted()) EXPECT_EQ(value->origin, value->is(Op::param) ? "x" : "curve");
}

TEST(OnnxImport, HintsFollowTheLayout) {
  EXPECT_THAT(hints_of(Writer().input("x", {"n", "3", "h", "w"}).import("x")), ElementsAre(1, 3, 224, 224));
  EXPECT_THAT(hints_of(Writer().input("x", {"?", "?", "?", "3"}).import("x")), ElementsAre(1, 224, 224, 3));
  EXPECT_THAT(hints_of(Writer().input("x", {"n", "s"}).import("x")), ElementsAre(1, 128));
  EXPECT_THAT(hints_of(Writer().input("x", {"n", "s"}).import("x", {.input_hints = {{"x", {4, 9}}}})),
              ElementsAre(4, 9));
}

TEST(OnnxImport, HintsMoveToWhereTheGraphIsLegal) {
  Writer model;
  model.input("x", {"n", "s"}).sizes("shape", {0, -1, 50}).node("y", "Reshape", {"x", "shape"});
  EXPECT_THAT(hints_of(model.import("y")), ElementsAre(1, 150));
}

TEST(OnnxImport, SizesThatDifferOnlyWhereTheGraphIsIllegalAreOne) {
  Writer model;
  model.input("x", {"1", "1", "s"}).input("w", {"1", "1", "3"}).node("c", "Conv", {"x", "w"});
  model.sizes("two", {2}).sizes("end", {INT64_MAX}).node("rest", "Slice", {"x", "two", "end", "two"});
  EXPECT_EQ(result_dims(model.node("y", "Add", {"c", "rest"}).import("y")), "{1, 1, s-2}");
}

TEST(OnnxImport, APinnedNameIsPinnedInEveryInput) {
  Writer model;
  model.input("x", {"n", "s"}).input("y", {"n", "t"});
  EXPECT_EQ(result_dims(model.import("x", {.input_dims = {{"y", {3, 4}}}})), "{3, s}");
  EXPECT_EQ(result_dims(model.import("x", {.dim_params = {{"s", 7}}, .batch = 2})), "{2, 7}");
  EXPECT_EQ(result_dims(model.import("x", {.batch = 2, .default_dim = 5})), "{2, 5}");
}

TEST(OnnxImport, DimensionsWithoutANameAreUnrelated) {
  const ir::Module module = Writer().input("x", {"?", "?"}).import("x");
  EXPECT_NE(module.parameters()[0]->dim(0), module.parameters()[0]->dim(1));
}

TEST(OnnxImport, PinsMustFitAnInput) {
  Writer model;
  model.input("x", {"n"});
  EXPECT_THAT([&] { model.import("x", {.input_dims = {{"z", {1}}}}); },
              testing::ThrowsMessage<Error>(HasSubstr("Its inputs are: \"x\"")));
  EXPECT_THAT([&] { model.import("x", {.input_dims = {{"x", {1, 2}}}}); },
              testing::ThrowsMessage<Error>(HasSubstr("rank 1")));
  EXPECT_THAT([&] { model.import("x", {.dim_params = {{"m", 1}}}); },
              testing::ThrowsMessage<Error>(HasSubstr("The named dimensions are: \"n\"")));
}

TEST(OnnxImport, PinsAtWhichTheGraphIsIllegalAreTheCallersFault) {
  Writer model;
  model.input("x", {"n"}).input("w", {"3"}).node("y", "Add", {"x", "w"});
  EXPECT_THAT([&] { model.import("y", {.dim_params = {{"n", 2}}}); },
              testing::Throws<Error>(testing::Property(&Error::kind, ErrorKind::invalid_input)));
}

TEST(OnnxImport, ALongChainInReverseOrderNeedsNoRecursion) {
  constexpr int length = 100'000;
  Writer model;
  model.input("0", {"n"});
  for (int i = length; i > 0; --i) model.node(std::to_string(i), "Sin", {std::to_string(i - 1)});
  EXPECT_EQ(count(model.import(std::to_string(length)), Op::map), length);
}

}  // namespace
}  // namespace gk::onnx
