// Handwritten PTX: the corners of single instructions, LLVM's control flow, and what is refused.
#include <cstdlib>

#include "tests/gpusim/tests/fixture.h"

namespace argand::gpusim {
namespace {

using testing::HasSubstr;

// Each thread stores the %r0 that `body` leaves; %r1 starts as its index.
std::string Wrap(const std::string& body,
                 const std::string& header = ".version 8.0 .target sm_80") {
  return header + R"(
    .address_size 64
    .visible .entry k(.param .u64 .ptr .align 1 out) {
      .reg .pred %p<2>; .reg .b16 %h<2>; .reg .b32 %r<3>; .reg .b64 %d<3>;
      mov.u32 %r1, %tid.x; ld.param.b64 %d1, [out]; mad.wide.u32 %d1, %r1, 4, %d1;
    )" + body +
         "st.global.b32 [%d1], %r0; ret; }";
}

// Sets an environment variable until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  ~ScopedVariable() { setenv(name_, old_.c_str(), 1); }

 private:
  const char* name_;
  std::string old_;
};

class InstructionTest : public StandInTest {
 protected:
  std::vector<uint32_t> Evaluate(const std::string& body, int threads = 1) {
    EXPECT_CUDA(Load(Wrap(body, ".version 8.0 .target sm_90"))) << log;
    const CUdeviceptr out = Allocate(4 * threads);
    EXPECT_CUDA(Execute("k", 1, threads, out));
    return Download<uint32_t>(out, threads);
  }
};

TEST_F(InstructionTest, CornersFollowPtxAndNotTheHost) {
  const std::vector<std::pair<std::string, uint32_t>> cases = {
      {"shl.b32 %r0, 1, 32;", 0},
      {"shr.s32 %r0, -8, 200;", 0xFFFFFFFF},
      {"shf.r.clamp.b32 %r0, 1, 2, 40;", 2},
      {"div.s32 %r0, -2147483648, -1;", 0x80000000},
      {"rem.s32 %r0, -7, 2;", 0xFFFFFFFF},
      {"mul.hi.s32 %r0, -1, 2;", 0xFFFFFFFF},
      {"mul.hi.u32 %r0, -1, 2;", 1},
      {"mov.b32 %r1, 0x1FFFF; mov.b32 %r2, 0x10001; add.s16x2 %r0, %r1, %r2;", 0x20000},
      {"mov.b32 %r1, 0x1FFFF; mov.b32 %r2, 0x80000002; max.s16x2 %r0, %r1, %r2;", 0x10002},
      {"sad.s32 %r0, -2, 3, 10;", 15},
      {"mov.b32 %r1, 0f3F800000; mov.b64 %d0, {%r0, %r1}; mov.b64 {_, %r0}, %d0;", 0x3F800000},
      {"clz.b32 %r0, 0;", 32},
      {"popc.b32 %r0, -2;", 31},
      {"brev.b32 %r0, 6;", 0x60000000},
      {"bfind.u32 %r0, 40;", 5},
      {"bfe.s32 %r0, 0xA0, 4, 4;", 0xFFFFFFFA},
      {"bfi.b32 %r0, 0xFF5, 0x1234, 4, 4;", 0x1254},
      {"prmt.b32 %r0, 0x03820100, 0x07060504, 0x7A41;", 0x07FF0401},
      {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A;", 0x1A},
      {"sub.cc.u32 %r0, 0, 1; subc.u32 %r0, 5, 1;", 3},
      {"cvt.sat.u8.s32 %r0, 300;", 255},
      {"cvt.rzi.s32.f32 %r0, 0f5F000000;", 0x7FFFFFFF},
      {"cvt.rzi.u32.f32 %r0, 0fBF800000;", 0},
      {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
      {"cvt.rni.s32.f32 %r0, 0f40200000;", 2},
      {"cvt.rmi.s32.f32 %r0, 0fC0200000;", 0xFFFFFFFD},
      {"cvt.rz.f32.s32 %r0, 0x7FFFFFFF;", 0x4EFFFFFF},
      {"cvt.rp.f32.f64 %r0, 0d3FF0000000000001;", 0x3F800001},
      {"cvt.rz.f16.f32 %h0, 0f5F000000; cvt.u32.u16 %r0, %h0;", 0x7BFF},
      {"cvt.rn.bf16x2.f32 %r0, 0f3F800000, 0f40000000;", 0x3F804000},
      {"add.rp.f32 %r0, 0f3F800000, 0f00800000;", 0x3F800001},
      {"add.ftz.f32 %r0, 0f00000001, 0f00000001;", 0},
      {"min.f32 %r0, 0f7FC00000, 0f3F800000;", 0x3F800000},
      {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
      {"max.NaN.f32 %r0, 0f3F800000, 0f7FFFFFFF;", 0x7FFFFFFF},
      {"copysign.f32 %r0, 0fBF800000, 0f40000000;", 0xC0000000},
      {"setp.ne.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 0, %p0;", 0},
      {"setp.geu.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 0, %p0;", 1},
      {"testp.subnormal.f32 %p0, 0f00000001; selp.b32 %r0, 1, 0, %p0;", 1},
      {"mov.b64 %d0, 0x500000007; { .reg .b32 tmp; mov.b64 {tmp, %r0}, %d0; }", 5}};
  for (const auto& [body, expected] : cases) EXPECT_EQ(Evaluate(body)[0], expected) << body;
}

TEST_F(InstructionTest, FusesOnRequestWhatAJitMayFuse) {
  // (1 + 2^-12)^2 exceeds its rounding, 1 + 2^-11, by 2^-24.
  const std::string square = "mov.b32 %r1, 0f3F800800; mul.f32 %r2, %r1, %r1;";
  const ScopedVariable on("GPUSIM_FUSE", "1");
  EXPECT_EQ(Evaluate(square + "add.f32 %r0, 0fBF801000, %r2;")[0], 0x33800000);
  EXPECT_EQ(Evaluate(square + "sub.f32 %r0, %r2, 0f3F801000;")[0], 0x33800000);
  EXPECT_EQ(Evaluate(square + "sub.f32 %r0, 0f3F801000, %r2;")[0], 0xB3800000);
  EXPECT_EQ(Evaluate(square + "sub.rn.f32 %r0, %r2, 0f3F801000;")[0], 0);
  EXPECT_EQ(Evaluate(square + "mov.b32 %r1, 0; sub.f32 %r0, %r2, 0f3F801000;")[0], 0);
  const ScopedVariable off("GPUSIM_FUSE", "0");
  EXPECT_EQ(Evaluate(square + "sub.f32 %r0, %r2, 0f3F801000;")[0], 0);
}

TEST_F(InstructionTest, LanesFromBlocksLaidOutAfterAShuffleStillJoinIt) {
  EXPECT_THAT(Evaluate(R"(
      $table: .branchtargets $zero, $one, $two;
      brx.idx %r1, $table;
      $zero: mov.b32 %r2, 10;
      $join: shfl.sync.down.b32 %r0, %r2, 1, 2, 7; bra.uni $end;
      $one: mov.b32 %r2, 11; bra.uni $join;
      $two: mov.b32 %r2, 12; bra.uni $join;
      $end:)",
                       3),
              testing::ElementsAre(11, 12, 12));
}

TEST_F(InstructionTest, AWarpBarrierOrdersSharedMemoryWithinTheWarp) {
  EXPECT_THAT(Evaluate(R"(
      .shared .align 4 .b8 cell[4];
      setp.eq.b32 %p0, %r1, 1; @%p0 st.shared.b32 [cell], 9;
      bar.warp.sync 3; ld.shared.b32 %r0, [cell];)",
                       2),
              testing::ElementsAre(9, 9));
}

TEST_F(InstructionTest, ALaneMayNotOverwriteWhatAnotherReadWithoutABarrier) {
  ASSERT_CUDA(Load(Wrap(R"(
      .shared .align 4 .b8 cell[4];
      setp.eq.b32 %p0, %r1, 0; @%p0 st.shared.b32 [cell], 9;
      bar.sync 0; ld.shared.b32 %r0, [cell]; @%p0 st.shared.b32 [cell], 8;)")));
  EXPECT_CAUGHT(Execute("k", 1, 2, Allocate(8)), CUDA_ERROR_LAUNCH_FAILED, "race between threads");
}

TEST_F(InstructionTest, CatchesALocalArraysOverrun) {
  ASSERT_CUDA(Load(Wrap(".local .align 4 .b8 depot[8]; st.local.b32 [depot+8], 1;")));
  EXPECT_CAUGHT(Execute("k", 1, 1, Allocate(4)), CUDA_ERROR_ILLEGAL_ADDRESS, "8-byte depot");
}

TEST_F(InstructionTest, RefusesAtLoadWhatItCannotRun) {
  for (const auto& [body, message] : std::vector<std::pair<std::string, std::string>>{
           {"frobnicate.b32 %r0;", "line 6: cannot run the instruction 'frobnicate.b32'"},
           {"add.odd.s32 %r0, 1, 2;", ".odd is unknown"},
           {"add.s32 %r0, 1;", "number of operands"},
           {"mov.b32 %r0, %r9;", "unknown name '%r9'"},
           {"bra $nowhere;", "unknown label"},
           {".shared .b8 big[49153]; ld.shared.b8 %r0, [big];", "static shared memory"},
           {"{", "ends too early"}}) {
    EXPECT_EQ(Load(Wrap(body)), CUDA_ERROR_INVALID_PTX);
    EXPECT_THAT(log, HasSubstr(message));
  }
}

TEST_F(InstructionTest, RefusesWhatADriverWouldNotLoad) {
  EXPECT_EQ(Load(Wrap("", ".version 9.1 .target sm_80")), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  EXPECT_EQ(Load(Wrap("", ".version 7.0 .target sm_90")), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(Load(Wrap("", ".version 8.6 .target sm_100")), CUDA_ERROR_INVALID_PTX);
  const std::string header = ".version 8.0 .target sm_80 .address_size 64\n";
  EXPECT_EQ(Load(header + ".entry k(.param .b8 p[4097]) { ret; }"), CUDA_ERROR_INVALID_PTX);
  EXPECT_THAT(log, HasSubstr("4097 bytes of parameters"));
  EXPECT_EQ(Load(header + ".extern .func __nv_f(); .entry k() { call __nv_f; }"),
            CUDA_ERROR_INVALID_PTX);
  EXPECT_THAT(log, HasSubstr("'__nv_f' is declared but never defined"));
}

TEST_F(InstructionTest, TheSpanFollowsTheSlowestWarpFromBarrierToBarrier) {
  // Up to the barrier warp 0 executes 7 instructions and warp 1 executes 10. Then it is 5 and 3.
  ASSERT_CUDA(Load(Wrap(R"(
      mov.b32 %r0, 0; setp.lt.u32 %p0, %r1, 32;
      @%p0 bra meet; add.u32 %r0, %r0, 1; add.u32 %r0, %r0, 1; add.u32 %r0, %r0, 1;
      meet: bar.sync 0;
      @!%p0 bra done; add.u32 %r0, %r0, 1; add.u32 %r0, %r0, 1;
      done:)")))
      << log;
  for (int launch = 0; launch < 2; ++launch) ASSERT_CUDA(Execute("k", 1, 64, Allocate(256)));
  EXPECT_EQ(probe.KernelTraffic("k").span, 2 * (10 + 5));
  EXPECT_EQ(probe.Count().span, 2 * (10 + 5));
  EXPECT_EQ(probe.Count().instructions, 2 * (7 + 10 + 5 + 3));
}

TEST_F(InstructionTest, PtxasHasTheLastWord) {
  // The interpreter knows add.bf16, but sm_80 does not.
  const std::string ptx = Wrap("add.bf16 %h0, %h1, %h1;");
  const ScopedVariable on("GPUSIM_PTXAS", GPUSIM_PTXAS_PATH);
  EXPECT_EQ(Load(ptx), CUDA_ERROR_INVALID_PTX);
  EXPECT_THAT(log, HasSubstr("ptxas refuses"));
  EXPECT_CUDA(Load(Wrap("mov.b32 %r0, 1;"))) << log;
  const ScopedVariable off("GPUSIM_PTXAS", "");
  int registers = 0;
  ASSERT_CUDA(cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, Kernel("k")));
  EXPECT_GT(registers, 0);
  EXPECT_CUDA(Load(ptx));
}

}  // namespace
}  // namespace argand::gpusim
