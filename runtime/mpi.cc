// Open MPI as a group. Its handles are addresses of its own symbols, so no header is needed.
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <mutex>

#include "absl/strings/numbers.h"

#include "runtime/group.h"
#include "runtime/library.h"
#include "support/status.h"

namespace argand {
namespace {

using Handle = void*;

// As in mpi.h of every release whose library is libmpi.so.40.
constexpr int kThreadSerialized = 2, kAnySource = -1, kSharedMemory = 0, kLongestError = 256;
// NOLINTNEXTLINE(performance-no-int-to-ptr)
void* const kInPlace = reinterpret_cast<void*>(1);

struct Mpi {
  int (*Initialized)(int*);
  int (*Finalized)(int*);
  int (*Init_thread)(int*, char***, int, int*);
  int (*Finalize)();
  int (*Error_string)(int, char*, int*);
  int (*Comm_dup)(Handle, Handle*);
  int (*Comm_split_type)(Handle, int, int, Handle, Handle*);
  int (*Comm_set_errhandler)(Handle, Handle);
  int (*Comm_rank)(Handle, int*);
  int (*Comm_size)(Handle, int*);
  int (*Iallreduce)(void*, void*, int, Handle, Handle, Handle, Handle*);
  int (*Ibcast)(void*, int, Handle, int, Handle, Handle*);
  int (*Test)(Handle*, int*, void*);
  int (*Iprobe)(int, int, Handle, int*, void*);
  int (*Send)(const void*, int, Handle, int, int, Handle);
  int (*Recv)(void*, int, Handle, int, int, Handle, void*);
  Handle world, no_info, errors_return, sum, maximum, u8, i32, i64, f32, f64;

  absl::Status Load() {
    // Its components are libraries too, which look for its symbols.
    Library library({"libmpi.so.40"}, RTLD_GLOBAL);
    ARGAND_RETURN_IF_ERROR(library.CheckOpen("Open MPI"));
    library.Bind(Initialized, "MPI_Initialized");
    library.Bind(Finalized, "MPI_Finalized");
    library.Bind(Init_thread, "MPI_Init_thread");
    library.Bind(Finalize, "MPI_Finalize");
    library.Bind(Error_string, "MPI_Error_string");
    library.Bind(Comm_dup, "MPI_Comm_dup");
    library.Bind(Comm_split_type, "MPI_Comm_split_type");
    library.Bind(Comm_set_errhandler, "MPI_Comm_set_errhandler");
    library.Bind(Comm_rank, "MPI_Comm_rank");
    library.Bind(Comm_size, "MPI_Comm_size");
    library.Bind(Iallreduce, "MPI_Iallreduce");
    library.Bind(Ibcast, "MPI_Ibcast");
    library.Bind(Test, "MPI_Test");
    library.Bind(Iprobe, "MPI_Iprobe");
    library.Bind(Send, "MPI_Send");
    library.Bind(Recv, "MPI_Recv");
    for (auto [handle, name] : {std::pair(&world, "comm_world"),
                                {&no_info, "info_null"},
                                {&errors_return, "errors_return"},
                                {&sum, "op_sum"},
                                {&maximum, "op_max"},
                                {&u8, "uint8_t"},
                                {&i32, "int32_t"},
                                {&i64, "int64_t"},
                                {&f32, "float"},
                                {&f64, "double"}}) {
      // A program that links MPI has its own copies, which the library then uses too.
      const std::string symbol = absl::StrCat("ompi_mpi_", name);
      *handle = dlsym(RTLD_DEFAULT, symbol.c_str());
      if (*handle == nullptr) library.Bind(*handle, symbol);
    }
    return library.status();
  }

  absl::Status Check(int code) const {
    if (code == 0) return absl::OkStatus();
    std::array<char, kLongestError + 1> text{};
    int length = 0;
    Error_string(code, text.data(), &length);
    return absl::AbortedError(absl::StrCat("MPI failed: ", text.data()));
  }

  Handle TypeOf(DType dtype) const {
    if (IsFloat(dtype)) return dtype == DType::kF32 ? f32 : f64;
    return dtype == DType::kU8 ? u8 : dtype == DType::kI32 ? i32 : i64;
  }
};

// mpirun ends all ranks if one crashes or fails. One that ends well but early is left to us: it
// tells the others how many calls it has made, and they fail instead of waiting for a further one.
class MpiGroup final : public Group {
 public:
  MpiGroup(const Mpi& mpi, Handle communicator, int rank, int size, int local_rank)
      : Group(rank, size, local_rank), mpi_(mpi), communicator_(communicator) {}

  absl::Status Run(Collective collective, DType dtype, std::span<std::byte> elements) override {
    constexpr size_t kMostBytes = size_t{1} << 30;  // MPI counts in an int.
    const std::lock_guard lock(mutex_);
    for (size_t first = 0; first < elements.size() && failure_.ok(); first += kMostBytes) {
      failure_ = RunPiece(collective, dtype,
                          elements.subspan(first, std::min(kMostBytes, elements.size() - first)));
    }
    return failure_;
  }

  void NoteLaunch() override {
    const std::lock_guard lock(mutex_);
    ++calls_;
  }

  absl::Status CheckOthers() override {
    const std::lock_guard lock(mutex_);
    if (failure_.ok()) failure_ = CheckFarewells();
    return failure_;
  }

  // False if the others cannot be relied on to reach MPI_Finalize, which waits for them.
  bool SayFarewell() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !failure_.ok()) return false;
    const Farewell farewell = {calls_, rank()};
    for (int other = 0; other < size(); ++other) {
      if (other == rank()) continue;
      mpi_.Send(farewell.data(), farewell.size(), mpi_.i64, other, kTag, communicator_);
    }
    return true;
  }

 private:
  // The calls that a rank has made, and its number.
  using Farewell = std::array<int64_t, 2>;
  static constexpr int kTag = 0;

  absl::Status RunPiece(Collective collective, DType dtype, std::span<std::byte> elements) {
    ++calls_;
    const int count = elements.size() / ByteSize(dtype);
    Handle request = nullptr, type = mpi_.TypeOf(dtype);
    ARGAND_RETURN_IF_ERROR(mpi_.Check(
        collective == Collective::kFromFirstRank
            ? mpi_.Ibcast(elements.data(), count, type, /*root=*/0, communicator_, &request)
            : mpi_.Iallreduce(kInPlace, elements.data(), count, type,
                              collective == Collective::kSum ? mpi_.sum : mpi_.maximum,
                              communicator_, &request)));
    for (int done = 0;;) {
      ARGAND_RETURN_IF_ERROR(mpi_.Check(mpi_.Test(&request, &done, nullptr)));
      if (done != 0) return absl::OkStatus();
      ARGAND_RETURN_IF_ERROR(CheckFarewells());
    }
  }

  absl::Status CheckFarewells() {
    int arrived = 0;
    ARGAND_RETURN_IF_ERROR(
        mpi_.Check(mpi_.Iprobe(kAnySource, kTag, communicator_, &arrived, nullptr)));
    if (Farewell farewell{}; arrived != 0) {
      ARGAND_RETURN_IF_ERROR(mpi_.Check(mpi_.Recv(farewell.data(), farewell.size(), mpi_.i64,
                                                  kAnySource, kTag, communicator_, nullptr)));
      earliest_ = std::min(earliest_, farewell);
    }
    if (earliest_[0] >= calls_) return absl::OkStatus();
    return absl::AbortedError(
        absl::StrCat("rank ", earliest_[1], " has ended, while rank ", rank(), " has more to do"));
  }

  const Mpi mpi_;
  Handle communicator_;
  std::mutex mutex_;
  int64_t calls_ = 0;
  Farewell earliest_ = {INT64_MAX, 0};
  // It lasts, since the ranks are out of step from then on.
  absl::Status failure_;
};

// What the process does as it exits.
struct Departure {
  Mpi mpi;
  std::shared_ptr<MpiGroup> group;
  pid_t process = getpid();

  // Leaving without MPI_Finalize makes mpirun end the other ranks.
  static void Run(int exit_status, void* argument) {
    const Departure& self = *static_cast<Departure*>(argument);
    int is_over = 0;
    if (exit_status != 0 || getpid() != self.process) return;
    self.mpi.Finalized(&is_over);
    if (is_over == 0 && self.group->SayFarewell()) self.mpi.Finalize();
  }
};

absl::StatusOr<std::shared_ptr<Group>> Join() {
  static Departure& departure = *new Departure();
  Mpi& mpi = departure.mpi;
  ARGAND_RETURN_IF_ERROR(mpi.Load());
  int was_initialized = 0, level = 0, rank = 0, size = 0, local_rank = 0;
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Initialized(&was_initialized)));
  if (was_initialized == 0) {
    ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Init_thread(nullptr, nullptr, kThreadSerialized, &level)));
  }
  // A copy keeps our messages apart from the program's own.
  Handle all = nullptr, neighbours = nullptr;
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_dup(mpi.world, &all)));
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_set_errhandler(all, mpi.errors_return)));
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_rank(all, &rank)));
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_size(all, &size)));
  ARGAND_RETURN_IF_ERROR(
      mpi.Check(mpi.Comm_split_type(all, kSharedMemory, rank, mpi.no_info, &neighbours)));
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_rank(neighbours, &local_rank)));
  departure.group = std::make_shared<MpiGroup>(mpi, all, rank, size, local_rank);
  if (was_initialized == 0) on_exit(Departure::Run, &departure);
  return departure.group;
}

int CountIn(const char* variable) {
  int count = 0;
  const char* const text = std::getenv(variable);
  return text != nullptr && absl::SimpleAtoi(text, &count) ? std::max(count, 1) : 1;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Group>> JoinMpi() {
  if (CountIn("OMPI_COMM_WORLD_SIZE") > 1) {
    static const auto& group = *new absl::StatusOr<std::shared_ptr<Group>>(Join());
    return group;
  }
  // Each would take itself for the only rank, and write the same files.
  if (CountIn("PMI_SIZE") > 1 || CountIn("SLURM_STEP_NUM_TASKS") > 1) {
    return absl::FailedPreconditionError(
        "these processes were started by another launcher than Open MPI's mpirun");
  }
  return nullptr;
}

}  // namespace argand
