// RUN: argand-opt --legalize=arch=x86-64-v3 %s | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: argand-opt --legalize=arch=sm_90 %s | FileCheck %s --check-prefixes=CHECK,GPU
// RUN: not argand-opt --legalize=arch=z80 %s 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: unknown architecture 'z80'; the known ones are {{.*}}aarch64, and every GPU from sm_75 on

// CHECK-LABEL: @plain_matmul_stays(
// CHECK-NEXT: argand.matmul %arg0, %arg1
// CHECK-NEXT: return
func.func @plain_matmul_stays(%a: tensor<4x6xf32>, %b: tensor<6x5xf32>) -> tensor<4x5xf32> {
  %c = argand.matmul %a, %b : (tensor<4x6xf32>, tensor<6x5xf32>) -> tensor<4x5xf32>
  return %c : tensor<4x5xf32>
}

// CHECK-LABEL: @outer_product(
// CHECK-NEXT: argand.mul %arg0, %arg1
// CHECK-NEXT: return
func.func @outer_product(%a: tensor<4x1xf32>, %b: tensor<1x5xf32>) -> tensor<4x5xf32> {
  %c = argand.matmul %a, %b : (tensor<4x1xf32>, tensor<1x5xf32>) -> tensor<4x5xf32>
  return %c : tensor<4x5xf32>
}

// CHECK-LABEL: @matrix_times_vector(
// CHECK-NOT: argand.matmul
// CHECK: argand.mul {{.*}} : (tensor<1x4x6x1xf32>, tensor<1x1x6x1xf32>)
// CHECK-NEXT: argand.reduce sum {{.*}} over [2]
func.func @matrix_times_vector(%a: tensor<4x6xf32>, %b: tensor<6x1xf32>) -> tensor<4x1xf32> {
  %c = argand.matmul %a, %b : (tensor<4x6xf32>, tensor<6x1xf32>) -> tensor<4x1xf32>
  return %c : tensor<4x1xf32>
}

// CHECK-LABEL: @large_matrix_times_vector(
// CPU: argand.reduce sum
// GPU-NEXT: argand.matmul %arg0, %arg1
func.func @large_matrix_times_vector(%a: tensor<2048x2048xf32>, %b: tensor<2048x1xf32>) -> tensor<2048x1xf32> {
  %c = argand.matmul %a, %b : (tensor<2048x2048xf32>, tensor<2048x1xf32>) -> tensor<2048x1xf32>
  return %c : tensor<2048x1xf32>
}

// CHECK-LABEL: @few_long_sums_of_products_are_cut(
// GPU: argand.matmul {{.*}} -> tensor<1x[[SPLITS:[0-9]+]]x16x16xf32>
// GPU-NEXT: argand.reduce sum {{.*}} over [1] : (tensor<1x[[SPLITS]]x16x16xf32>)
func.func @few_long_sums_of_products_are_cut(%a: tensor<16x8192xf32>, %b: tensor<8192x16xf32>) -> tensor<16x16xf32> {
  %c = argand.matmul %a, %b : (tensor<16x8192xf32>, tensor<8192x16xf32>) -> tensor<16x16xf32>
  return %c : tensor<16x16xf32>
}

// cuBLAS would give each of the four one block.
// CHECK-LABEL: @a_batch_of_long_sums_is_cut_too(
// GPU: argand.matmul {{.*}} -> tensor<4x{{[0-9]+}}x24x24xf32>
// GPU-NEXT: argand.reduce sum
func.func @a_batch_of_long_sums_is_cut_too(%a: tensor<4x24x4096xf32>, %b: tensor<4x4096x24xf32>) -> tensor<4x24x24xf32> {
  %c = argand.matmul %a, %b : (tensor<4x24x4096xf32>, tensor<4x4096x24xf32>) -> tensor<4x24x24xf32>
  return %c : tensor<4x24x24xf32>
}

// CHECK-LABEL: @integer_matmul(
// CHECK-NOT: argand.matmul
// CHECK: argand.reduce sum {{.*}} over [2] : (tensor<1x4x6x5xi64>)
func.func @integer_matmul(%a: tensor<4x6xi64>, %b: tensor<6x5xi64>) -> tensor<4x5xi64> {
  %c = argand.matmul %a, %b : (tensor<4x6xi64>, tensor<6x5xi64>) -> tensor<4x5xi64>
  return %c : tensor<4x5xi64>
}

// CHECK-LABEL: @narrow_matmul(
// CPU: argand.matmul {{.*}} -> tensor<4x5xf32>
// CPU-NEXT: argand.convert {{.*}} -> tensor<4x5xbf16>
// GPU-NEXT: argand.matmul {{.*}} -> tensor<4x5xbf16>
func.func @narrow_matmul(%a: tensor<4x6xbf16>, %b: tensor<6x5xbf16>) -> tensor<4x5xbf16> {
  %c = argand.matmul %a, %b : (tensor<4x6xbf16>, tensor<6x5xbf16>) -> tensor<4x5xbf16>
  return %c : tensor<4x5xbf16>
}

// CHECK-LABEL: @narrow_sum(
// CHECK-NEXT: argand.convert
// CHECK-NEXT: argand.reduce sum {{.*}} -> tensor<1xf32>
// CHECK-NEXT: argand.convert
func.func @narrow_sum(%x: tensor<300xbf16>) -> tensor<1xbf16> {
  %s = argand.reduce sum %x over [0] : (tensor<300xbf16>) -> tensor<1xbf16>
  return %s : tensor<1xbf16>
}

// CHECK-LABEL: @sum_of_one(
// CHECK-NEXT: return %arg0
func.func @sum_of_one(%x: tensor<3x1xf32>) -> tensor<3x1xf32> {
  %s = argand.reduce sum %x over [1] : (tensor<3x1xf32>) -> tensor<3x1xf32>
  return %s : tensor<3x1xf32>
}

// CHECK-LABEL: @complex_product(
// CHECK-NOT: argand.reduce
// CHECK: argand.mul {{.*}} : tensor<2xcomplex<f32>>
// CHECK: argand.mul {{.*}} : tensor<1xcomplex<f32>>
// CHECK-NEXT: return
func.func @complex_product(%x: tensor<4xcomplex<f32>>) -> tensor<1xcomplex<f32>> {
  %p = argand.reduce prod %x over [0] : (tensor<4xcomplex<f32>>) -> tensor<1xcomplex<f32>>
  return %p : tensor<1xcomplex<f32>>
}

// A CPU is busy with 16 pieces. A GPU wants a piece for each block.
// CHECK-LABEL: @long_sum_gets_two_stages(
// CPU: argand.reduce sum {{.*}} over [1] : (tensor<16x65536xf32>)
// GPU: argand.reduce sum {{.*}} over [1] : (tensor<256x4096xf32>)
// CHECK-NEXT: argand.reduce sum {{.*}} over [0]
func.func @long_sum_gets_two_stages(%x: tensor<1048576xf32>) -> tensor<1xf32> {
  %s = argand.reduce sum %x over [0] : (tensor<1048576xf32>) -> tensor<1xf32>
  return %s : tensor<1xf32>
}

// CHECK-LABEL: @the_pieces_of_a_matrix_are_tiles(
// GPU: argand.reduce sum {{.*}} over [1, 3] : (tensor<16x64x16x64xf32>)
// GPU: argand.reduce sum {{.*}} over [0, 1] : (tensor<16x16xf32>)
func.func @the_pieces_of_a_matrix_are_tiles(%x: tensor<1024x1024xf32>) -> tensor<1x1xf32> {
  %s = argand.reduce sum %x over [0, 1] : (tensor<1024x1024xf32>) -> tensor<1x1xf32>
  return %s : tensor<1x1xf32>
}

// CHECK-LABEL: @many_rows_keep_one_stage(
// CHECK-NEXT: argand.reduce sum %arg0 over [1]
// CHECK-NEXT: return
func.func @many_rows_keep_one_stage(%x: tensor<1024x1024xf32>) -> tensor<1024x1xf32> {
  %s = argand.reduce sum %x over [1] : (tensor<1024x1024xf32>) -> tensor<1024x1xf32>
  return %s : tensor<1024x1xf32>
}

// The batch leaves the rows again, and the product is made as its user wants it.
// CHECK-LABEL: @linear_layer_on_channels_first_data(
// CHECK: argand.matmul {{.*}} -> tensor<1x2x3x32xf32>
func.func @linear_layer_on_channels_first_data(%x: tensor<2x5x32xf32>, %w: tensor<5x3xf32>) -> tensor<2x3x32xf32> {
  %last = argand.transpose %x [0, 2, 1] : (tensor<2x5x32xf32>) -> tensor<2x32x5xf32>
  %rows = argand.reshape %last : (tensor<2x32x5xf32>) -> tensor<64x5xf32>
  %c = argand.matmul %rows, %w : (tensor<64x5xf32>, tensor<5x3xf32>) -> tensor<64x3xf32>
  %split = argand.reshape %c : (tensor<64x3xf32>) -> tensor<2x32x3xf32>
  %first = argand.transpose %split [0, 2, 1] : (tensor<2x32x3xf32>) -> tensor<2x3x32xf32>
  return %first : tensor<2x3x32xf32>
}

// CHECK-LABEL: @contiguous_batch(
// CHECK-NOT: argand.matmul
// CHECK: argand.reduce sum {{.*}} over [0] : (tensor<4x5x3x16xf32>)
func.func @contiguous_batch(%x: tensor<3x4x16xf32>, %w: tensor<4x5x16xf32>) -> tensor<16x3x5xf32> {
  %a = argand.transpose %x [2, 0, 1] : (tensor<3x4x16xf32>) -> tensor<16x3x4xf32>
  %b = argand.transpose %w [2, 0, 1] : (tensor<4x5x16xf32>) -> tensor<16x4x5xf32>
  %c = argand.matmul %a, %b : (tensor<16x3x4xf32>, tensor<16x4x5xf32>) -> tensor<16x3x5xf32>
  return %c : tensor<16x3x5xf32>
}
