// RUN: argand-opt %s --split-input-file --verify-diagnostics
// A function named OP_cN breaks constraint (CN) of that op's description.

func.func @shapes_must_broadcast(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{add: shapes must broadcast, but got f32[2,3] and f32[2]}}
  %0 = argand.add %a, %b : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @result_has_the_promoted_dtype(%a: tensor<2xf64>, %b: tensor<2xcomplex<f32>>) {
  // expected-error @below {{mul: the result must be c128[2], but is c64[2]}}
  %0 = argand.mul %a, %b : (tensor<2xf64>, tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>>
  return
}

// -----

func.func @result_has_the_broadcast_shape(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{sub: the result must be f32[2,3], but is f32[2,1]}}
  %0 = argand.sub %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @result_is_too_large(%a: tensor<4294967296x1xf32>, %b: tensor<4294967296xf32>) {
  // expected-error @below {{add: the result f32[4294967296,4294967296] is too large: the limit is 256 TiB}}
  %0 = argand.add %a, %b : (tensor<4294967296x1xf32>, tensor<4294967296xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @modulus_is_real(%z: tensor<2xcomplex<f32>>) {
  // expected-error @below {{abs: the result must be f32[2], but is c64[2]}}
  %0 = argand.abs %z : tensor<2xcomplex<f32>>
  return
}

// -----

func.func @inexact_domain(%n: tensor<2xi32>) {
  // expected-error @below {{sqrt: the result must be f32[2], but is i32[2]}}
  %0 = argand.sqrt %n : tensor<2xi32>
  return
}

// -----

func.func @signed_domain(%p: tensor<2xi1>) {
  // expected-error @below {{neg: is not defined for bools, but got bool[2]}}
  %0 = argand.neg %p : tensor<2xi1>
  return
}

// -----

func.func @ordered_domain(%x: tensor<2xf32>, %z: tensor<2xcomplex<f32>>) {
  // expected-error @below {{max: is not defined for complex numbers, but got f32[2] and c64[2]}}
  %0 = argand.max %x, %z : (tensor<2xf32>, tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>>
  return
}

// -----

func.func @float_domain(%z: tensor<2xcomplex<f32>>) {
  // expected-error @below {{erf: is not defined for complex numbers, but got c64[2]}}
  %0 = argand.erf %z : tensor<2xcomplex<f32>>
  return
}

// -----

func.func @integral_domain(%x: tensor<2xf32>) {
  // expected-error @below {{xor: takes only integers and bools, but got f32[2] and f32[2]}}
  %0 = argand.xor %x, %x : tensor<2xf32>
  return
}

// -----

func.func @dynamic_shape(%x: tensor<?xf32>) {
  // expected-error @below {{operand #0 must be statically shaped tensor}}
  %0 = argand.neg %x : tensor<?xf32>
  return
}

// -----

func.func @unknown_dtype(%x: tensor<2xi16>) {
  // expected-error @below {{operand #0 must be statically shaped tensor}}
  %0 = argand.neg %x : tensor<2xi16>
  return
}

// -----

func.func @too_few_types(%x: tensor<2xf32>) {
  // expected-error @below {{expected a type for each operand and one for the result}}
  %0 = argand.add %x, %x : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @compare_c1(%x: tensor<2xf32>, %z: tensor<2xcomplex<f32>>) {
  // expected-error @below {{compare: complex numbers have no order, but got f32[2] and c64[2]}}
  %0 = argand.compare lt %x, %z : (tensor<2xf32>, tensor<2xcomplex<f32>>) -> tensor<2xi1>
  return
}

// -----

func.func @select_c1(%x: tensor<2xf32>) {
  // expected-error @below {{select: the condition must be bool, but is f32[2]}}
  %0 = argand.select %x, %x, %x : tensor<2xf32>
  return
}

// -----

func.func @convert_c1(%z: tensor<2xcomplex<f32>>) {
  // expected-error @below {{convert: c64[2] to f64[2] would drop the imaginary part}}
  %0 = argand.convert %z : (tensor<2xcomplex<f32>>) -> tensor<2xf64>
  return
}

// -----

func.func @check_index_c1_bool(%p: tensor<2xi1>) {
  // expected-error @below {{check_index: needs integers and a bound that is not negative, but got bool[2] and 3}}
  %0 = argand.check_index "label" %p below 3 : tensor<2xi1>
  return
}

// -----

func.func @check_index_c1_bound(%n: tensor<2xi64>) {
  // expected-error @below {{but got i64[2] and -1}}
  %0 = argand.check_index "label" %n below -1 : tensor<2xi64>
  return
}
