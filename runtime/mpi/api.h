// MPI's functions and constants, under Open MPI's ABI or MPICH's, with no need for a header.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "support/dtype.h"

namespace argand::mpi {

// A pointer in Open MPI, and an int in MPICH. x86-64 and AArch64 pass either in one register and
// are little-endian, so one type serves both, if a handle that MPI is to write starts as zero.
using Handle = uintptr_t;

struct Api {
  static constexpr int kThreadSerialized = 2;

  // Takes the MPI that the process has loaded already, or else the first of `names` that opens.
  static absl::StatusOr<Api> Load(const std::vector<std::string>& names);

  absl::Status Check(int code) const;
  Handle TypeOf(DType dtype) const;

  std::string name;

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
  int (*Iallreduce)(Handle in_place, void*, int, Handle, Handle, Handle, Handle*);
  int (*Ibcast)(void*, int, Handle, int, Handle, Handle*);
  int (*Isend)(const void*, int, Handle, int, int, Handle, Handle*);
  int (*Test)(Handle*, int*, Handle no_status);
  int (*Iprobe)(int, int, Handle, int*, Handle no_status);
  int (*Recv)(void*, int, Handle, int, int, Handle, Handle no_status);

  Handle world, no_info, errors_return, sum, maximum, u8, i32, i64, f32, f64, in_place, no_status;
  int any_source, shared_memory;
};

}  // namespace argand::mpi
