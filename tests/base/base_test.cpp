#include <gmock/gmock.h>

#include <atomic>
#include <cmath>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/parallel.h"
#include "base/tensor.h"
#include "sym/expr.h"

namespace gk {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

double rounded(DType type, double value) { return Tensor::of_doubles(type, {}, {&value, 1}).get(0); }

TEST(DType, EveryCodeOfANarrowFloatSurvivesARoundTrip) {
  for (const DType type : {DType::f16, DType::bf16, DType::f8e4m3fn, DType::f8e4m3fnuz, DType::f8e5m2,
                           DType::f8e5m2fnuz, DType::f8e8m0, DType::f4e2m1}) {
    for (unsigned code = 0; code < 1U << bits_of(type); ++code) {
      const double value = load_double(type, reinterpret_cast<const std::byte*>(&code));
      unsigned again = 0;
      store_double(type, reinterpret_cast<std::byte*>(&again), value);
      const bool is_nan = std::isnan(load_double(type, reinterpret_cast<const std::byte*>(&again)));
      ASSERT_TRUE(std::isnan(value) ? is_nan : again == code) << to_string(type) << " " << code;
    }
  }
}

TEST(DType, RoundsToNearestEvenAndOverflowsAsTheFormatDoes) {
  EXPECT_EQ(rounded(DType::f16, 2049), 2048);
  EXPECT_EQ(rounded(DType::f16, 2051), 2052);
  EXPECT_EQ(rounded(DType::f16, 65519), 65504);
  EXPECT_EQ(rounded(DType::f16, -65520), -INFINITY);
  EXPECT_EQ(rounded(DType::f16, 0x1.8p-25), 0x1p-24);
  EXPECT_EQ(rounded(DType::bf16, 259), 260);
  EXPECT_TRUE(std::isnan(rounded(DType::f8e4m3fn, 480)));
  EXPECT_EQ(rounded(DType::f4e2m1, 100), 6);
  EXPECT_EQ(max_value(DType::f8e4m3fn), 448);
  EXPECT_EQ(max_value(DType::f8e5m2fnuz), 57344);
}

TEST(DType, FloatsSaturateAndIntegersWrap) {
  EXPECT_EQ(rounded(DType::i8, 300), 127);
  EXPECT_EQ(rounded(DType::u8, -3), 0);
  EXPECT_EQ(rounded(DType::i32, -2.9), -2);
  EXPECT_EQ(rounded(DType::i64, NAN), 0);
  EXPECT_EQ(Tensor::of_ints(DType::i4, {2}, Ints{9, -8}).to_ints(), (Ints{-7, -8}));
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THAT([] { Tensor(DType::f32, {2, -1}); }, ThrowsMessage<Error>(HasSubstr("negative")));
  EXPECT_THAT([] { Tensor(DType::f32, {INT64_MAX, 2}); }, ThrowsMessage<Error>(HasSubstr("more elements")));
  EXPECT_EQ(Tensor(DType::f32, {INT64_MAX, 0, 7}).size(), 0);
}

TEST(Format, KeepsNumbersApartFromExpressions) {
  EXPECT_EQ(format("{} {} {} {}", 0.5, true, Expr::symbol("n") + 1, DType::f16), "0.5 true n+1 half_type");
}

TEST(Format, QuotesWhatCouldDisturbATerminal) {
  EXPECT_EQ(quote("a\"\\\n\x1b[0m"), R"("a\"\\\x0a\x1b[0m")");
  EXPECT_EQ(quote("größe\xff\xc2\x9b"), R"("größe\xff\xc2\x9b")");
}

TEST(MappedFile, NamesTheFileAndTheCause) {
  EXPECT_THAT([] { MappedFile::open("no such file"); },
              ThrowsMessage<Error>(HasSubstr("\"no such file\": No such file")));
  EXPECT_THAT([] { MappedFile::open("."); }, ThrowsMessage<Error>(HasSubstr("Is a directory")));
}

TEST(MappedFile, ReleasedPagesReadTheSameAgain) {
  const auto file = MappedFile::open("LICENSE");
  file->release_pages(file->bytes().subspan(4, 100));
  EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(file->bytes().data()), 11), "MIT License");
}

TEST(Parallel, RunsEachTaskOnceAndPassesErrorsOn) {
  std::atomic<std::size_t> sum = 0;
  parallel_for(100, [&](std::size_t i) { sum += i; });
  EXPECT_EQ(sum, 4950);
  EXPECT_THROW(parallel_for(9, [](std::size_t i) { GK_ASSERT(i != 5); }), Error);
}

}  // namespace
}  // namespace gk
