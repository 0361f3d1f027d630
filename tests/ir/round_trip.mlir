// Every op prints as it is written here, also after a trip through the generic form or bytecode.
// RUN: grep -v -e '^//' -e '^$' %s > %t
// RUN: argand-opt %s | grep . | diff %t -
// RUN: argand-opt %s --mlir-print-op-generic | argand-opt | grep . | diff %t -
// RUN: argand-opt %s --emit-bytecode | argand-opt | grep . | diff %t -

module {
  func.func @unary(%arg0: tensor<2xf32>) {
    %0 = argand.neg %arg0 : tensor<2xf32>
    %1 = argand.abs %arg0 : tensor<2xf32>
    %2 = argand.sign %arg0 : tensor<2xf32>
    %3 = argand.floor %arg0 : tensor<2xf32>
    %4 = argand.round %arg0 : tensor<2xf32>
    %5 = argand.sqrt %arg0 : tensor<2xf32>
    %6 = argand.exp %arg0 : tensor<2xf32>
    %7 = argand.expm1 %arg0 : tensor<2xf32>
    %8 = argand.log %arg0 : tensor<2xf32>
    %9 = argand.log1p %arg0 : tensor<2xf32>
    %10 = argand.sin %arg0 : tensor<2xf32>
    %11 = argand.cos %arg0 : tensor<2xf32>
    %12 = argand.tanh %arg0 : tensor<2xf32>
    %13 = argand.erf %arg0 : tensor<2xf32>
    %14 = argand.stop_gradient %arg0 : tensor<2xf32>
    return
  }

  func.func @binary(%arg0: tensor<f64>, %arg1: tensor<2xi32>) {
    %0 = argand.add %arg0, %arg0 : tensor<f64>
    %1 = argand.sub %arg0, %arg0 : tensor<f64>
    %2 = argand.mul %arg0, %arg0 : tensor<f64>
    %3 = argand.div %arg0, %arg0 : tensor<f64>
    %4 = argand.pow %arg0, %arg0 : tensor<f64>
    %5 = argand.max %arg0, %arg0 : tensor<f64>
    %6 = argand.min %arg0, %arg0 : tensor<f64>
    %7 = argand.atan2 %arg0, %arg0 : tensor<f64>
    %8 = argand.hypot %arg0, %arg0 : tensor<f64>
    %9 = argand.copysign %arg0, %arg0 : tensor<f64>
    %10 = argand.rem %arg0, %arg0 : tensor<f64>
    %11 = argand.quot %arg1, %arg1 : tensor<2xi32>
    %12 = argand.and %arg1, %arg1 : tensor<2xi32>
    %13 = argand.or %arg1, %arg1 : tensor<2xi32>
    %14 = argand.xor %arg1, %arg1 : tensor<2xi32>
    %15 = argand.check_index "label" %arg1 below 10 : tensor<2xi32>
    return
  }

  func.func @mixed_types(%arg0: tensor<2xcomplex<f32>>, %arg1: tensor<3x1xbf16>, %arg2: tensor<ui8>) {
    %0 = argand.conj %arg0 : tensor<2xcomplex<f32>>
    %1 = argand.real %arg0 : (tensor<2xcomplex<f32>>) -> tensor<2xf32>
    %2 = argand.imag %arg0 : (tensor<2xcomplex<f32>>) -> tensor<2xf32>
    %3 = argand.complex %1, %2 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xcomplex<f32>>
    %4 = argand.compare ge %arg1, %1 : (tensor<3x1xbf16>, tensor<2xf32>) -> tensor<3x2xi1>
    %5 = argand.select %4, %arg1, %arg2 : (tensor<3x2xi1>, tensor<3x1xbf16>, tensor<ui8>) -> tensor<3x2xbf16>
    %6 = argand.convert %arg2 : (tensor<ui8>) -> tensor<f16>
    return
  }

  func.func @sources() {
    %0 = argand.constant dense<[1, 2]> : tensor<2xi32>
    %1 = argand.constant dense<(1.000000e+00,-0.000000e+00)> : tensor<complex<f64>>
    %2 = argand.constant dense<> : tensor<0x2xf32>
    %3 = argand.literal dense<1.000000e-01> : tensor<f64> as tensor<f32>
    %4 = argand.iota along 1 : tensor<2x3xi64>
    return
  }

  func.func @tensor_ops(%arg0: tensor<2x3xf32>) {
    %0 = argand.reshape %arg0 : (tensor<2x3xf32>) -> tensor<6xf32>
    %1 = argand.broadcast %0 : (tensor<6xf32>) -> tensor<4x6xf32>
    %2 = argand.transpose %arg0 [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %3 = argand.slice %0 from [5] by [-2] : (tensor<6xf32>) -> tensor<3xf32>
    %4 = argand.concat %0, %3 along 0 : (tensor<6xf32>, tensor<3xf32>) -> tensor<9xf32>
    %5 = argand.reduce max %arg0 over [1] : (tensor<2x3xf32>) -> tensor<2x1xf32>
    %6 = argand.matmul %arg0, %2 : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
    %7 = argand.attention output %arg0, %arg0, %arg0 scale %6 bias %6 factor %6 given() {guarded} : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x3xf32>
    %8 = argand.recompute %arg0 after %0 : (tensor<2x3xf32>, tensor<6xf32>) -> tensor<2x3xf32>
    return
  }

  func.func @sorting(%arg0: tensor<8xf32>, %arg1: tensor<8xi32>) {
    %0 = argand.merge %arg1 along 0 run 1 ways 8 : tensor<8xi32>
    %1 = argand.scatter sum %arg0 at %0 along 0 {argand.sorted} : (tensor<8xf32>, tensor<8xi32>) -> tensor<20xf32>
    return
  }

  argand.initial "w" = dense<0.000000e+00> : tensor<4xf32>
  func.func @step(%arg0: tensor<4xf32> {argand.state = "w"}, %arg1: tensor<1xf32> {argand.input = "g"}) -> (tensor<4xf32> {argand.state = "w"}, tensor<1xf32> {argand.output = "loss"}) {
    %0 = argand.fusion "total" row over [4] reducing [0](%arg0) : (tensor<4xf32>) -> tensor<1xf32> {
    ^bb0(%arg2: tensor<4xf32>):
      %2 = argand.reduce sum %arg2 over [0] : (tensor<4xf32>) -> tensor<1xf32>
      argand.yield %2 : tensor<1xf32>
    }
    %1 = argand.grad %0 seed %arg1 wrt(%arg0) : (tensor<1xf32>, tensor<1xf32>, tensor<4xf32>) -> tensor<4xf32>
    return %1, %0 : tensor<4xf32>, tensor<1xf32>
  }
}
