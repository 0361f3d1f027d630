#include "argand/c_api.h"

#include <array>
#include <thread>

#include "runtime/data/safetensors.h"
#include "tests/runtime/test_programs.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/status_matchers.h"

namespace argand {
namespace {

using Pair = std::array<float, 2>;

MATCHER_P2(Refused, code, text, "") {
  *result_listener << "with the message: " << argand_last_error();
  return arg == code && std::string(argand_last_error()).find(text) != std::string::npos;
}

auto Invalid(const char* text) { return Refused(ARGAND_INVALID_ARGUMENT, text); }

void Must(argand_status status) { EXPECT_EQ(status, ARGAND_OK) << argand_last_error(); }

// Over the accumulator of test_programs.h.
class CApiTest : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override {
    const std::string path = scratch_ / "m.argand";
    ASSERT_OK(Finish(Accumulator(GetParam())).Save(path));
    Must(argand_artifact_load(path.c_str(), &artifact_));
    Must(argand_artifact_signature(artifact_, &signature_));
    ASSERT_FALSE(HasFailure());
    Must(argand_device_open(signature_->target, 0, 0, &device_));
    Must(argand_state_create(artifact_, device_, &state_));
    Must(argand_step_create(artifact_, state_, nullptr, &train_));
  }

  // Each before those that were made from it.
  void TearDown() override {
    argand_artifact_free(artifact_);
    argand_device_free(device_);
    argand_state_free(state_);
    argand_step_free(train_);
  }

  argand_status Train(Pair x, int32_t label = 0) {
    Must(argand_step_set_input(train_, "x", ARGAND_F32, x.data(), sizeof x));
    Must(argand_step_set_input(train_, "label", ARGAND_I32, &label, sizeof label));
    const argand_status status = argand_step_replay(train_);
    if (status != ARGAND_OK) return status;
    return argand_step_read_output(train_, "y", ARGAND_F32, x.data(), sizeof x);
  }

  Pair Weights() {
    Pair w = {};
    Must(argand_state_read(state_, "w", ARGAND_F32, w.data(), sizeof w));
    return w;
  }

  ScratchDirectory scratch_;
  argand_artifact* artifact_ = nullptr;
  const argand_signature* signature_ = nullptr;
  argand_device* device_ = nullptr;
  argand_state* state_ = nullptr;
  argand_step* train_ = nullptr;
};

TEST_P(CApiTest, DescribesTheSignature) {
  ASSERT_EQ(signature_->entry_count, 2);
  EXPECT_STREQ(signature_->entries[1].name, "predict");
  const argand_entry_info& train = signature_->entries[0];
  ASSERT_EQ(train.input_count, 2);
  EXPECT_STREQ(train.inputs[1].name, "label");
  EXPECT_EQ(train.inputs[1].dtype, ARGAND_I64);
  EXPECT_EQ(train.inputs[1].rank, 0);
  ASSERT_EQ(train.output_count, 1);
  EXPECT_EQ(train.outputs[0].bytes, 8);
  ASSERT_EQ(signature_->state_count, 1);
  EXPECT_STREQ(signature_->state[0].name, "w");
  EXPECT_EQ(signature_->state[0].shape[0], 2);
}

TEST_P(CApiTest, EntryPointsShareTheStateAndConvertValues) {
  argand_step* predict = nullptr;
  Must(argand_step_create(artifact_, state_, "predict", &predict));
  Must(Train({10, 20}));
  std::array<double, 2> values = {0.5, 0.25};
  Must(argand_step_set_input(predict, "x", ARGAND_F64, values.data(), sizeof values));
  Must(argand_step_replay(predict));
  Must(argand_step_read_output(predict, "y", ARGAND_F64, values.data(), sizeof values));
  EXPECT_THAT(values, testing::ElementsAre(11.5, 22.25));
  argand_step_free(predict);
}

TEST_P(CApiTest, SavesAndLoadsState) {
  const std::string path = scratch_ / "state";
  Must(Train({10, 20}));
  Must(argand_state_save(state_, path.c_str()));
  EXPECT_EQ(ReadSafetensors(path).value().at("w"), Floats({11, 22}));
  const int64_t whole[] = {5, 6};
  Must(argand_state_write(state_, "w", ARGAND_I64, whole, sizeof whole));
  EXPECT_EQ(Weights(), (Pair{5, 6}));
  Must(argand_state_load(state_, path.c_str()));
  EXPECT_EQ(Weights(), (Pair{11, 22}));

  ASSERT_OK(WriteSafetensors(path, {{"model.w", Floats({0, 0})}}));
  EXPECT_THAT(argand_state_load(state_, path.c_str()), Invalid("'model.w'"));
  EXPECT_EQ(Weights(), (Pair{11, 22}));

  const NamedArrays more = {{"w", Floats({3, 4})}, {"head", Floats({5})}};
  ASSERT_OK(WriteSafetensors(scratch_ / "more", more));
  Must(argand_state_load(state_, (scratch_ / "more").c_str()));
  Must(argand_state_save(state_, path.c_str()));
  EXPECT_EQ(ReadSafetensors(path).value(), more);
}

TEST_P(CApiTest, ABadIndexLeavesTheState) {
  EXPECT_THAT(Train({10, 20}, 12), Refused(ARGAND_BAD_INDEX, "label 12 is outside [0, 10)"));
  Must(Train({1, 1}));
  EXPECT_EQ(Weights(), (Pair{2, 3}));
}

TEST_P(CApiTest, RefusesWrongNamesSizesAndDTypes) {
  float data[4] = {};
  EXPECT_THAT(argand_step_replay(train_), Refused(ARGAND_FAILED, "was never given a value"));
  EXPECT_THAT(argand_step_set_input(train_, "z", ARGAND_F32, data, 8), Invalid("'z'"));
  EXPECT_THAT(argand_step_set_input(train_, "x", ARGAND_F32, data, 16), Invalid("16 bytes"));
  EXPECT_THAT(argand_step_set_input(train_, "x", ARGAND_F32, data, SIZE_MAX), Invalid("f32[2]"));
  EXPECT_THAT(argand_step_set_input(train_, "x", 10, data, 8), Invalid("10 is no dtype"));
  EXPECT_THAT(argand_step_set_input(train_, "x", ARGAND_C64, data, 16), Invalid("imaginary"));
  const float half = 0.5;
  EXPECT_THAT(argand_step_set_input(train_, "label", ARGAND_F32, &half, 4), Invalid("0.5"));
  EXPECT_THAT(argand_state_read(state_, "w", ARGAND_F32, data, 4), Invalid("4 bytes"));

  argand_step* step = train_;
  EXPECT_THAT(argand_step_create(artifact_, state_, "fit", &step), Invalid("'fit'"));
  EXPECT_EQ(step, nullptr);
  argand_device* device = nullptr;
  EXPECT_THAT(argand_device_open(256, 0, 0, &device), Invalid("256 is no kind of device"));
  argand_artifact* artifact = nullptr;
  EXPECT_THAT(argand_artifact_from_bytes(data, sizeof data, &artifact), Invalid("artifact"));
  EXPECT_THAT(argand_artifact_load("missing.argand", &artifact), Invalid("missing.argand"));
}

TEST_P(CApiTest, RefusesNull) {
  float data[2] = {};
  argand_artifact* artifact = nullptr;
  argand_state* state = nullptr;
  argand_step* step = nullptr;
  EXPECT_THAT(argand_artifact_load(nullptr, &artifact), Invalid("load: path is NULL"));
  EXPECT_THAT(argand_artifact_from_bytes(nullptr, 8, &artifact), Invalid("data is NULL"));
  EXPECT_THAT(argand_artifact_signature(artifact_, nullptr), Invalid("signature is NULL"));
  EXPECT_THAT(argand_device_open(ARGAND_CPU, 0, 0, nullptr), Invalid("device is NULL"));
  EXPECT_THAT(argand_state_create(artifact_, nullptr, &state), Invalid("device is NULL"));
  EXPECT_THAT(argand_state_load(nullptr, "state"), Invalid("state is NULL"));
  EXPECT_THAT(argand_state_save(state_, nullptr), Invalid("path is NULL"));
  EXPECT_THAT(argand_state_write(state_, nullptr, ARGAND_F32, data, 8), Invalid("name is NULL"));
  EXPECT_THAT(argand_state_read(state_, "w", ARGAND_F32, nullptr, 8), Invalid("data is NULL"));
  EXPECT_THAT(argand_step_create(nullptr, state_, "", &step), Invalid("artifact is NULL"));
  EXPECT_THAT(argand_step_set_input(train_, "x", ARGAND_F32, nullptr, 8), Invalid("data is NULL"));
  EXPECT_THAT(argand_step_replay(nullptr), Invalid("step is NULL"));
  EXPECT_THAT(argand_step_read_output(nullptr, "y", ARGAND_F32, data, 8), Invalid("step is NULL"));
  argand_step_free(nullptr);
  std::thread([] { EXPECT_STREQ(argand_last_error(), ""); }).join();
}

INSTANTIATE_TEST_SUITE_P(Cpu, CApiTest, testing::Values(DeviceKind::kCpu));
#ifdef ARGAND_HAS_CUDA
INSTANTIATE_TEST_SUITE_P(Cuda, CApiTest, testing::Values(DeviceKind::kCuda));
#endif

}  // namespace
}  // namespace argand
