// Indices have 32 bits on a GPU, and in a CPU's vectors, only where they fit.
// A CPU gathers the last, partial vector of a row.
// RUN: rm -rf %t && argand-compile %s -o %t.argand --target cuda --dump-dir %t/cuda
// RUN: cat %t/cuda/*-kernels.mlir | FileCheck %s --check-prefix=CUDA
// RUN: argand-compile %s -o %t.argand --cpu-arch x86-64-v3 --dump-dir %t/cpu
// RUN: cat %t/cpu/*-kernels.mlir | FileCheck %s --check-prefix=CPU

// CUDA: llvm.func internal @section0(%{{[a-z0-9]*}}: i32
// CPU: llvm.func internal @section0
// CPU: llvm.getelementptr {{.*}}vector<8xi32>
func.func @small(%x: tensor<67x35xf32> {argand.input = "x"})
    -> (tensor<35x67xf32> {argand.output = "y"}) {
  %y = argand.transpose %x [1, 0] : (tensor<67x35xf32>) -> tensor<35x67xf32>
  return %y : tensor<35x67xf32>
}

// CUDA: llvm.func internal @section1(%{{[a-z0-9]*}}: i64
// CUDA-NOT: llvm.getelementptr {{.*}}, i32)
// CPU: llvm.func internal @section1
// CPU: llvm.getelementptr {{.*}}vector<8xi64>
func.func @huge(%x: tensor<65539x32779xf32> {argand.input = "x"})
    -> (tensor<32779x65539xf32> {argand.output = "y"}) {
  %y = argand.transpose %x [1, 0] : (tensor<65539x32779xf32>) -> tensor<32779x65539xf32>
  return %y : tensor<32779x65539xf32>
}
