// Reverses a state in place, beside a small sum that a copy of the state could share a launch with.
!v = tensor<8xf32>

func.func @swap(%v: !v {argand.state = "v"})
    -> (!v {argand.state = "v"}, tensor<1xf32> {argand.output = "sum"}) {
  %reversed = argand.slice %v from [7] by [-1] : !v
  %sum = argand.reduce sum %v over [0] : (!v) -> tensor<1xf32>
  return %reversed, %sum : !v, tensor<1xf32>
}
