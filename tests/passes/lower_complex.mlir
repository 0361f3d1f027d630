// RUN: argand-opt --lower-complex %s | FileCheck %s

// CHECK-LABEL: @real_times_complex(
// CHECK: ^bb0(%[[X:[a-z0-9]+]]: tensor<4xf32>, %[[Z:[a-z0-9]+]]: tensor<4xcomplex<f32>>):
// CHECK-NEXT: %[[RE:.*]] = argand.real %[[Z]]
// CHECK-NEXT: %[[IM:.*]] = argand.imag %[[Z]]
// CHECK-NEXT: %[[A:.*]] = argand.mul %[[X]], %[[RE]]
// CHECK-NEXT: %[[B:.*]] = argand.mul %[[X]], %[[IM]]
// CHECK-NEXT: %[[RESULT:.*]] = argand.complex %[[A]], %[[B]]
// CHECK-NEXT: argand.yield %[[RESULT]]
func.func @real_times_complex(%x_in: tensor<4xf32>, %z_in: tensor<4xcomplex<f32>>)
    -> tensor<4xcomplex<f32>> {
  %out = argand.fusion "k" loop over [4] reducing [] (%x_in, %z_in) : (tensor<4xf32>, tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  ^bb0(%x: tensor<4xf32>, %z: tensor<4xcomplex<f32>>):
    %a = argand.convert %x : (tensor<4xf32>) -> tensor<4xcomplex<f32>>
    %result = argand.mul %a, %z : tensor<4xcomplex<f32>>
    argand.yield %result : tensor<4xcomplex<f32>>
  }
  return %out : tensor<4xcomplex<f32>>
}

// CHECK-LABEL: @complex_over_real(
// CHECK: ^bb0(%[[X:[a-z0-9]+]]: tensor<4xf32>, %[[Z:[a-z0-9]+]]: tensor<4xcomplex<f32>>):
// CHECK-NEXT: argand.real
// CHECK-NEXT: argand.imag
// CHECK-NEXT: argand.div {{.*}}, %[[X]]
// CHECK-NEXT: argand.div {{.*}}, %[[X]]
// CHECK-NEXT: argand.complex
func.func @complex_over_real(%x_in: tensor<4xf32>, %z_in: tensor<4xcomplex<f32>>)
    -> tensor<4xcomplex<f32>> {
  %out = argand.fusion "k" loop over [4] reducing [] (%x_in, %z_in) : (tensor<4xf32>, tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  ^bb0(%x: tensor<4xf32>, %z: tensor<4xcomplex<f32>>):
    %a = argand.convert %x : (tensor<4xf32>) -> tensor<4xcomplex<f32>>
    %result = argand.div %z, %a : tensor<4xcomplex<f32>>
    argand.yield %result : tensor<4xcomplex<f32>>
  }
  return %out : tensor<4xcomplex<f32>>
}

// CHECK-LABEL: @phase(
// CHECK: ^bb0(%[[T:[a-z0-9]+]]: tensor<4xf32>):
// CHECK-NEXT: argand.constant dense<1.0
// CHECK-NEXT: %[[ANGLE:.*]] = argand.mul %[[T]]
// CHECK-NEXT: %[[COS:.*]] = argand.cos %[[ANGLE]]
// CHECK-NEXT: %[[SIN:.*]] = argand.sin %[[ANGLE]]
// CHECK-NEXT: argand.complex %[[COS]], %[[SIN]]
func.func @phase(%t_in: tensor<4xf32>) -> tensor<4xcomplex<f32>> {
  %out = argand.fusion "k" loop over [4] reducing [] (%t_in) : (tensor<4xf32>) -> tensor<4xcomplex<f32>> {
  ^bb0(%t: tensor<4xf32>):
    %i = argand.constant dense<(0.0, 1.0)> : tensor<complex<f32>>
    %a = argand.convert %t : (tensor<4xf32>) -> tensor<4xcomplex<f32>>
    %b = argand.mul %a, %i : (tensor<4xcomplex<f32>>, tensor<complex<f32>>) -> tensor<4xcomplex<f32>>
    %result = argand.exp %b : tensor<4xcomplex<f32>>
    argand.yield %result : tensor<4xcomplex<f32>>
  }
  return %out : tensor<4xcomplex<f32>>
}

// CHECK-LABEL: @views_and_sums(
// CHECK: ^bb0(%[[Z:[a-z0-9]+]]: tensor<2x4xcomplex<f32>>):
// CHECK-NEXT: argand.real
// CHECK-NEXT: argand.imag
// CHECK-NEXT: argand.transpose
// CHECK-NEXT: argand.transpose
// CHECK-NEXT: argand.reduce sum
// CHECK-NEXT: argand.reduce sum
// CHECK-NEXT: argand.complex
func.func @views_and_sums(%z_in: tensor<2x4xcomplex<f32>>) -> tensor<4x1xcomplex<f32>> {
  %out = argand.fusion "k" row over [4, 2] reducing [1] (%z_in) : (tensor<2x4xcomplex<f32>>) -> tensor<4x1xcomplex<f32>> {
  ^bb0(%z: tensor<2x4xcomplex<f32>>):
    %a = argand.transpose %z [1, 0] : (tensor<2x4xcomplex<f32>>) -> tensor<4x2xcomplex<f32>>
    %result = argand.reduce sum %a over [1] : (tensor<4x2xcomplex<f32>>) -> tensor<4x1xcomplex<f32>>
    argand.yield %result : tensor<4x1xcomplex<f32>>
  }
  return %out : tensor<4x1xcomplex<f32>>
}

// CHECK-LABEL: @matmul_with_a_conjugate(
// CHECK: ^bb0(%[[Z:[a-z0-9]+]]: tensor<2x2xcomplex<f32>>, %[[W:[a-z0-9]+]]: tensor<2x2xcomplex<f32>>):
// CHECK-NEXT: %[[A:.*]] = argand.real %[[Z]]
// CHECK-NEXT: %[[IM:.*]] = argand.imag %[[Z]]
// CHECK-NEXT: %[[B:.*]] = argand.neg %[[IM]]
// CHECK-NEXT: %[[C:.*]] = argand.real %[[W]]
// CHECK-NEXT: %[[D:.*]] = argand.imag %[[W]]
// CHECK-NEXT: %[[AC:.*]] = argand.matmul %[[A]], %[[C]]
// CHECK-NEXT: %[[BD:.*]] = argand.matmul %[[B]], %[[D]]
// CHECK-NEXT: %[[AD:.*]] = argand.matmul %[[A]], %[[D]]
// CHECK-NEXT: %[[BC:.*]] = argand.matmul %[[B]], %[[C]]
// CHECK-NEXT: argand.sub %[[AC]], %[[BD]]
// CHECK-NEXT: argand.add %[[AD]], %[[BC]]
// CHECK-NEXT: argand.complex
func.func @matmul_with_a_conjugate(%z_in: tensor<2x2xcomplex<f32>>, %w_in: tensor<2x2xcomplex<f32>>)
    -> tensor<2x2xcomplex<f32>> {
  %out = argand.fusion "k" matmul over [2, 2] reducing [] (%z_in, %w_in) : (tensor<2x2xcomplex<f32>>, tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>> {
  ^bb0(%z: tensor<2x2xcomplex<f32>>, %w: tensor<2x2xcomplex<f32>>):
    %a = argand.conj %z : tensor<2x2xcomplex<f32>>
    %result = argand.matmul %a, %w : tensor<2x2xcomplex<f32>>
    argand.yield %result : tensor<2x2xcomplex<f32>>
  }
  return %out : tensor<2x2xcomplex<f32>>
}

// CHECK-LABEL: @matmul_with_a_real_matrix(
// CHECK: ^bb0(%[[X:[a-z0-9]+]]: tensor<2x2xf32>, %[[Z:[a-z0-9]+]]: tensor<2x2xcomplex<f32>>):
// CHECK-NEXT: argand.transpose %[[X]]
// CHECK-NEXT: argand.real
// CHECK-NEXT: argand.imag
// CHECK-NEXT: argand.matmul
// CHECK-NEXT: argand.matmul
// CHECK-NEXT: argand.complex
func.func @matmul_with_a_real_matrix(%x_in: tensor<2x2xf32>, %z_in: tensor<2x2xcomplex<f32>>)
    -> tensor<2x2xcomplex<f32>> {
  %out = argand.fusion "k" matmul over [2, 2] reducing [] (%x_in, %z_in) : (tensor<2x2xf32>, tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>> {
  ^bb0(%x: tensor<2x2xf32>, %z: tensor<2x2xcomplex<f32>>):
    %a = argand.convert %x : (tensor<2x2xf32>) -> tensor<2x2xcomplex<f32>>
    %b = argand.transpose %a [1, 0] : tensor<2x2xcomplex<f32>>
    %result = argand.matmul %b, %z : tensor<2x2xcomplex<f32>>
    argand.yield %result : tensor<2x2xcomplex<f32>>
  }
  return %out : tensor<2x2xcomplex<f32>>
}

// CHECK-LABEL: @loads_the_parts_of_a_table(
// CHECK: ^bb0(%[[X:[a-z0-9]+]]: tensor<2xf32>):
// CHECK-NEXT: argand.constant
// CHECK-NEXT: argand.real
// CHECK-NEXT: argand.imag
// CHECK-NEXT: argand.hypot
// CHECK-NEXT: argand.add
func.func @loads_the_parts_of_a_table(%x_in: tensor<2xf32>) -> tensor<2xf32> {
  %out = argand.fusion "k" loop over [2] reducing [] (%x_in) : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%x: tensor<2xf32>):
    %table = argand.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>
    %a = argand.abs %table : (tensor<2xcomplex<f32>>) -> tensor<2xf32>
    %result = argand.add %a, %x : tensor<2xf32>
    argand.yield %result : tensor<2xf32>
  }
  return %out : tensor<2xf32>
}

// CHECK-LABEL: @leaves_library_calls(
// CHECK: ^bb0(%[[Z:[a-z0-9]+]]: tensor<2x2xcomplex<f32>>):
// CHECK-NEXT: argand.matmul %[[Z]], %[[Z]]
// CHECK-NEXT: argand.yield
func.func @leaves_library_calls(%z_in: tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>> {
  %out = argand.fusion "k" library over [2, 2] reducing [] (%z_in) : (tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>> {
  ^bb0(%z: tensor<2x2xcomplex<f32>>):
    %result = argand.matmul %z, %z : tensor<2x2xcomplex<f32>>
    argand.yield %result : tensor<2x2xcomplex<f32>>
  }
  return %out : tensor<2x2xcomplex<f32>>
}

// CHECK-LABEL: @leaves_ops_outside_fusions(
// CHECK-NEXT: argand.exp %arg0
// CHECK-NEXT: return
func.func @leaves_ops_outside_fusions(%z: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  %a = argand.exp %z : tensor<4xcomplex<f32>>
  return %a : tensor<4xcomplex<f32>>
}
