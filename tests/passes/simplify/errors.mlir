// RUN: argand-opt --simplify --split-input-file --verify-diagnostics %s

func.func @mixed_dtypes(%x: tensor<4xf32>, %y: tensor<f64>) -> tensor<4xf32> {
  // expected-error @below {{add: infer-dtypes must run before simplify}}
  %a = argand.add %x, %y : (tensor<4xf32>, tensor<f64>) -> tensor<4xf32>
  return %a : tensor<4xf32>
}

// -----

func.func @gradient(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{grad: autodiff must run before simplify}}
  %g = argand.grad %x seed %x wrt(%x) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return %g : tensor<f32>
}
