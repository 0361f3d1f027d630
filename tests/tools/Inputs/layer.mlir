// One step of gradient descent on Σ tanh(x w), with no inputs.
!x = tensor<256x128xf32>
!w = tensor<128x128xf32>

argand.initial "w" = dense<0.001> : !w

func.func @train(%w: !w {argand.state = "w"})
    -> (!w {argand.state = "w"}, tensor<1x1xf32> {argand.output = "loss"}) {
  %count = argand.iota along 1 : tensor<256x128xi64>
  %x = argand.sqrt %count : (tensor<256x128xi64>) -> !x
  %xw = argand.matmul %x, %w : (!x, !w) -> !x
  %y = argand.tanh %xw : !x
  %loss = argand.reduce sum %y over [0, 1] : (!x) -> tensor<1x1xf32>
  %rate = argand.constant dense<1.0e-7> : tensor<1x1xf32>
  %change = argand.grad %loss seed %rate wrt(%w) : (tensor<1x1xf32>, tensor<1x1xf32>, !w) -> !w
  %new = argand.sub %w, %change : !w
  return %new, %loss : !w, tensor<1x1xf32>
}
