// Dense linear algebra by OpenBLAS. Each call runs on one thread, and how the work is cut into
// calls depends only on the shapes.
#include <cmath>
#include <cstring>

#include "runtime/artifact/checks.h"
#include "runtime/artifact/solvers.h"
#include "runtime/cpu/openblas.h"
#include "runtime/cpu/routine.h"
#include "support/array.h"

namespace argand::cpu::lapack {
namespace {

using Addresses = SolverCall::Addresses;

// Small matrices share a task, so that each task takes some microseconds.
constexpr int64_t kMultiplicationsPerTask = 1 << 15;
// Each panel of a triangular solve packs the whole triangle, so narrow ones waste time.
constexpr int64_t kLeastPanelWidth = 64, kEnoughPanels = 16;
// As the size of a workspace, it asks for the best size.
constexpr int kQuery = -1;
// Stands for an array that the call does not touch.
constexpr void* kUnused = nullptr;

// What is done for each matrix, or for each of its `panels`.
struct Work {
  int64_t scratch_bytes = 0;
  std::function<void(const Addresses&, std::byte* scratch, int64_t panel)> run;
  int64_t panels = 1;
};

// Places arrays one after another in a thread's scratch.
struct Layout {
  int64_t Add(DType dtype, int64_t count) {
    constexpr int64_t kAlignment = 64;
    return std::exchange(bytes,
                         (bytes + count * ByteSize(dtype)) / kAlignment * kAlignment + kAlignment);
  }

  int64_t bytes = 0;
};

// LAPACK works sizes out in 32 bits, and does not notice an overflow.
absl::Status CheckWorkspace(int64_t elements) {
  return CheckRange("the size of LAPACK's workspace", elements, 1, INT32_MAX);
}

// `query` calls the subroutine with kQuery, and with its two arguments as `work` and `info`.
template <typename Query>
absl::StatusOr<int> WorkspaceSize(DType dtype, const Query& query) {
  Array answer(dtype, {1});
  int info = 0;
  query(answer.bytes().data(), &info);
  if (info != 0) return absl::InternalError(absl::StrCat("LAPACK refuses argument ", -info));
  // The size comes as a float, which may have been rounded down.
  const auto size = static_cast<int64_t>(answer.at(0).real() * (1 + 0x1p-22));
  ARGAND_RETURN_IF_ERROR(CheckWorkspace(size));
  return size;
}

// An iteration that meets a NaN may never end, or print and stop. So such a matrix is not handed
// over. It gets an `info` of 1, and after any failure all the other results are NaN.
Work Guarded(const SolverCall& call, Work work) {
  work.run = [call, run = work.run](const Addresses& at, std::byte* scratch, int64_t panel) {
    const size_t last = call.bytes.size() - 1;
    int& info = *static_cast<int*>(at[last]);
    info = 1;
    if (call.IsFinite(at[0])) run(at, scratch, panel);
    if (info == 0) return;
    info = std::max(info, 1);
    for (size_t i = 1; i < last; ++i) std::memset(at[i], 0xff, call.bytes[i]);
  };
  return work;
}

// What std::fpclassify gives for an element's real part.
int Classify(DType dtype, const void* array, int64_t index) {
  const void* const real = static_cast<const std::byte*>(array) + index * ByteSize(dtype);
  return RealOf(dtype) == DType::kF32 ? std::fpclassify(*static_cast<const float*>(real))
                                      : std::fpclassify(*static_cast<const double*>(real));
}

absl::StatusOr<Work> Cholesky(const OpenBlas& library, const SolverCall& call) {
  ARGAND_ASSIGN_OR_RETURN(const Subroutine potrf, library.Find(call.dtype, "potrf"));
  return Work{.run = [=](const Addresses& at, std::byte*, int64_t) {
    const int n = call.rows;
    int& info = *static_cast<int*>(at[2]);
    std::memcpy(at[1], at[0], call.bytes[0]);
    potrf('U', n, at[1], n, &info);
    // OpenBLAS's own potrf, unlike LAPACK's, takes a NaN for a positive number.
    for (int64_t i = 0; i < (info == 0 ? n : info - 1); ++i) {
      if (Classify(call.dtype, at[1], i * n + i) == FP_NAN) info = i + 1;
    }
  }};
}

absl::StatusOr<Work> Lu(const OpenBlas& library, const SolverCall& call) {
  ARGAND_ASSIGN_OR_RETURN(const Subroutine getrf, library.Find(call.dtype, "getrf"));
  ARGAND_ASSIGN_OR_RETURN(const Subroutine getrf2, library.Find(call.dtype, "getrf2"));
  return Work{.run = [=](const Addresses& at, std::byte*, int64_t) {
    const auto factorise = [&](const Subroutine& routine) {
      std::memcpy(at[1], at[0], call.bytes[0]);
      routine(call.rows, call.columns, at[1], call.rows, at[2], at[3]);
    };
    factorise(getrf);
    // OpenBLAS's own getrf does not divide by a subnormal pivot. LAPACK's slower getrf2 does.
    for (int64_t i = 0; i < std::min(call.rows, call.columns); ++i) {
      if (Classify(call.dtype, at[1], i * call.rows + i) == FP_SUBNORMAL) return factorise(getrf2);
    }
  }};
}

// Transposed, op(a) x = b is x' op(a') = b'. A panel is some of the columns of b.
absl::StatusOr<Work> TriangularSolve(const OpenBlas& library, const SolverCall& call) {
  ARGAND_ASSIGN_OR_RETURN(const Subroutine trsm, library.Find(call.dtype, "trsm"));
  const int n = call.columns, k = call.rows;
  const int64_t element = ByteSize(call.dtype), wanted = (kEnoughPanels - 1) / call.batch + 1;
  const int64_t width = ((k - 1) / wanted / kLeastPanelWidth + 1) * kLeastPanelWidth;
  const Array one = Array::Scalar(1.0).ConvertTo(call.dtype).value();
  const auto run = [=](const Addresses& at, std::byte*, int64_t panel) {
    const int count = std::min(width, k - panel * width);
    const auto* const b = static_cast<const std::byte*>(at[1]) + panel * width * element;
    auto* const x = static_cast<std::byte*>(at[2]) + panel * width * element;
    for (int64_t row = 0; row < n; ++row) {
      std::memcpy(x + row * k * element, b + row * k * element, count * element);
    }
    trsm('R', call.upper ? 'L' : 'U', call.adjoint ? 'C' : 'N', call.unit ? 'U' : 'N', count, n,
         one.bytes().data(), at[0], n, x, k);
  };
  return Work{.run = run, .panels = (k - 1) / width + 1};
}

absl::StatusOr<Work> Householder(const OpenBlas& library, const SolverCall& call) {
  ARGAND_ASSIGN_OR_RETURN(const Subroutine geqrf, library.Find(call.dtype, "geqrf"));
  const int m = call.rows, n = call.columns;
  ARGAND_ASSIGN_OR_RETURN(const int size, WorkspaceSize(call.dtype, [&](void* work, int* info) {
                            geqrf(m, n, kUnused, m, kUnused, work, kQuery, info);
                          }));
  return Work{size * ByteSize(call.dtype), [=](const Addresses& at, std::byte* scratch, int64_t) {
                int info = 0;
                std::memcpy(at[1], at[0], call.bytes[0]);
                geqrf(m, n, at[1], m, at[2], scratch, size, &info);
              }};
}

absl::StatusOr<Work> Eigh(const OpenBlas& library, const SolverCall& call) {
  const bool is_complex = IsComplex(call.dtype);
  ARGAND_ASSIGN_OR_RETURN(const Subroutine evd,
                          library.Find(call.dtype, is_complex ? "heevd" : "syevd"));
  const int n = call.rows;
  // The sizes are LAPACK's least, with room for the reflectors to be applied in blocks. Its own
  // answer to a query leaves that out.
  const int64_t square = int64_t{n} * n, blocks = int64_t{n} * 64 + 65 * 64;
  ARGAND_RETURN_IF_ERROR(CheckWorkspace(2 * square + 6 * int64_t{n} + blocks));
  const int size = (is_complex ? square + 2 * n : 2 * square + 6 * n) + blocks;
  const int reals = is_complex ? 2 * square + 5 * n + 1 : 0, integers = 5 * n + 3;
  Layout layout;
  const int64_t work = layout.Add(call.dtype, size), iwork = layout.Add(DType::kI32, integers);
  const int64_t rwork = layout.Add(RealOf(call.dtype), reals);
  const auto run = [=](const Addresses& at, std::byte* scratch, int64_t) {
    std::memcpy(at[2], at[0], call.bytes[0]);
    if (is_complex) {
      evd('V', 'U', n, at[2], n, at[1], scratch + work, size, scratch + rwork, reals,
          scratch + iwork, integers, at[3]);
    } else {
      evd('V', 'U', n, at[2], n, at[1], scratch + work, size, scratch + iwork, integers, at[3]);
    }
  };
  return Guarded(call, {layout.bytes, run});
}

// LAPACK sees the tall transpose, so its U is our vh, and its VT our u.
absl::StatusOr<Work> Svd(const OpenBlas& library, const SolverCall& call) {
  ARGAND_ASSIGN_OR_RETURN(const Subroutine gesdd, library.Find(call.dtype, "gesdd"));
  const int m = call.rows, n = call.columns;
  // Enough for `rwork` in every release, and more than the least `work`.
  const int64_t reals = n * std::max(5 * int64_t{n} + 7, 2 * (int64_t{m} + n) + 1);
  ARGAND_RETURN_IF_ERROR(CheckWorkspace(reals));
  const bool is_complex = IsComplex(call.dtype);
  const auto solve = [=](void* a, const Addresses& at, void* work, int size, void* rwork,
                         void* iwork) {
    if (is_complex) {
      gesdd('S', m, n, a, m, at[2], at[3], m, at[1], n, work, size, rwork, iwork, at[4]);
    } else {
      gesdd('S', m, n, a, m, at[2], at[3], m, at[1], n, work, size, iwork, at[4]);
    }
  };
  ARGAND_ASSIGN_OR_RETURN(const int size, WorkspaceSize(call.dtype, [&](void* work, int* info) {
                            solve(kUnused, {kUnused, kUnused, kUnused, kUnused, info}, work, kQuery,
                                  kUnused, kUnused);
                          }));
  Layout layout;
  const int64_t a = layout.Add(call.dtype, int64_t{m} * n), work = layout.Add(call.dtype, size);
  const int64_t rwork = layout.Add(RealOf(call.dtype), is_complex ? reals : 0);
  const int64_t iwork = layout.Add(DType::kI32, 8 * int64_t{n});
  const auto run = [=](const Addresses& at, std::byte* scratch, int64_t) {
    std::memcpy(scratch + a, at[0], call.bytes[0]);
    solve(scratch + a, at, scratch + work, size, scratch + rwork, scratch + iwork);
  };
  return Guarded(call, {layout.bytes, run});
}

// A real geev gives the vectors of a conjugate pair as two columns: the real and the imaginary
// parts of the first. `parts` has the values' real parts, and then their imaginary ones.
template <typename Real>
void UnpackPairs(int64_t n, const void* parts, const void* packed, const Addresses& at) {
  const auto *const real = static_cast<const Real*>(parts), *const imaginary = real + n;
  auto* const values = static_cast<std::complex<Real>*>(at[1]);
  for (int64_t j = 0; j < n; ++j) {
    const Real* const column = static_cast<const Real*>(packed) + j * n;
    auto* const vector = static_cast<std::complex<Real>*>(at[2]) + j * n;
    values[j] = {real[j], imaginary[j]};
    const bool starts_pair = imaginary[j] != 0 && j + 1 < n;
    for (int64_t i = 0; i < n; ++i) vector[i] = {column[i], starts_pair ? column[n + i] : 0};
    if (!starts_pair) continue;
    for (int64_t i = 0; i < n; ++i) vector[n + i] = std::conj(vector[i]);
    values[j + 1] = std::conj(values[j]);
    ++j;
  }
}

absl::StatusOr<Work> Eig(const OpenBlas& library, const SolverCall& call) {
  ARGAND_ASSIGN_OR_RETURN(const Subroutine geev, library.Find(call.dtype, "geev"));
  const int n = call.rows;
  const int64_t square = int64_t{n} * n, real_bytes = ByteSize(RealOf(call.dtype));
  const bool is_complex = IsComplex(call.dtype);
  Layout layout;
  const int64_t a = layout.Add(call.dtype, square);
  // A complex call's `rwork`, or a real one's values.
  const int64_t reals = layout.Add(RealOf(call.dtype), 2 * int64_t{n});
  const int64_t packed = layout.Add(call.dtype, is_complex ? 0 : square);
  ARGAND_ASSIGN_OR_RETURN(const int size, WorkspaceSize(call.dtype, [&](void* work, int* info) {
                            // Some releases read and write the first elements of the arrays even in
                            // a query.
                            std::vector<C128> spare(2 * static_cast<size_t>(n));
                            C128* const any = spare.data();
                            if (is_complex)
                              return geev('N', 'V', n, any, n, any, any, 1, any, n, work, kQuery,
                                          any, info);
                            geev('N', 'V', n, any, n, any, any, any, 1, any, n, work, kQuery, info);
                          }));
  const int64_t work = layout.Add(call.dtype, size);
  const auto unpack = call.dtype == DType::kF32 ? UnpackPairs<float> : UnpackPairs<double>;
  const auto run = [=](const Addresses& at, std::byte* scratch, int64_t) {
    std::memcpy(scratch + a, at[0], call.bytes[0]);
    if (is_complex) {
      return geev('N', 'V', n, scratch + a, n, at[1], kUnused, 1, at[2], n, scratch + work, size,
                  scratch + reals, at[3]);
    }
    geev('N', 'V', n, scratch + a, n, scratch + reals, scratch + reals + n * real_bytes, kUnused, 1,
         scratch + packed, n, scratch + work, size, at[3]);
    unpack(n, scratch + reals, scratch + packed, at);
  };
  return Guarded(call, {layout.bytes, run});
}

template <Solver kSolver, absl::StatusOr<Work> (*Plan)(const OpenBlas&, const SolverCall&)>
absl::StatusOr<Routine> Load(const schema::NodeT& node, Context&) {
  ARGAND_ASSIGN_OR_RETURN(const SolverCall call, ReadSolverCall(kSolver, node));
  ARGAND_ASSIGN_OR_RETURN(OpenBlas* const library, OpenBlas::Get());
  ARGAND_ASSIGN_OR_RETURN(const Work work, Plan(*library, call));
  const int64_t items = call.batch * work.panels;
  const int64_t cost = int64_t{call.rows} * call.columns * call.columns;
  const int64_t items_per_task = std::max<int64_t>(kMultiplicationsPerTask / cost, 1);
  const auto run = [=](void* const* operands, int64_t begin, int64_t end, void* scratch) {
    const OpenBlas::Turn turn(*library);
    for (int64_t i = begin * items_per_task; i < std::min(end * items_per_task, items); ++i) {
      work.run(call.At(operands, i / work.panels), static_cast<std::byte*>(scratch),
               i % work.panels);
    }
  };
  return Routine{(items - 1) / items_per_task + 1, work.scratch_bytes, run};
}

}  // namespace

RoutineTable Routines() {
  return {{"lapack.cholesky", Load<Solver::kCholesky, Cholesky>},
          {"lapack.lu", Load<Solver::kLu, Lu>},
          {"lapack.triangular_solve", Load<Solver::kTriangularSolve, TriangularSolve>},
          {"lapack.householder", Load<Solver::kHouseholder, Householder>},
          {"lapack.eigh", Load<Solver::kEigh, Eigh>},
          {"lapack.svd", Load<Solver::kSvd, Svd>},
          {"lapack.eig", Load<Solver::kEig, Eig>}};
}

}  // namespace argand::cpu::lapack
