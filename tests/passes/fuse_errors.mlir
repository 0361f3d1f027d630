// RUN: argand-opt --fuse --split-input-file --verify-diagnostics %s

func.func @before_autodiff(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{grad: cannot be fused; infer-dtypes and autodiff come first}}
  %g = argand.grad %x seed %x wrt(%x) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return %g : tensor<f32>
}

// -----

func.func @before_simplify(%x: tensor<0xf32>) -> tensor<1xf32> {
  // expected-error @+1 {{reduce: cannot be fused with an empty operand; simplify comes first}}
  %s = argand.reduce sum %x over [0] : (tensor<0xf32>) -> tensor<1xf32>
  return %s : tensor<1xf32>
}
