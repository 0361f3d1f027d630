// RUN: argand-opt --lower-complex --verify-diagnostics %s

func.func @product(%z_in: tensor<4xcomplex<f32>>) -> tensor<1xcomplex<f32>> {
  %out = argand.fusion "k" row over [4] reducing [0] (%z_in)
      : (tensor<4xcomplex<f32>>) -> tensor<1xcomplex<f32>> {
  ^bb0(%z: tensor<4xcomplex<f32>>):
    // expected-error @below {{reduce: a fusion that computes this c64[1] cannot be split}}
    %result = argand.reduce prod %z over [0] : (tensor<4xcomplex<f32>>) -> tensor<1xcomplex<f32>>
    argand.yield %result : tensor<1xcomplex<f32>>
  }
  return %out : tensor<1xcomplex<f32>>
}
