// RUN: argand-opt --autodiff --verify-diagnostics %s

!R = tensor<3xf32>

func.func @through_a_fusion(%x: !R, %g: !R) -> !R {
  // expected-error @below {{fusion: has no gradient rule}}
  %y = argand.fusion "k" loop over [3] reducing [] (%x) : (!R) -> !R {
  ^bb0(%a: !R):
    argand.yield %a : !R
  }
  %dx = argand.grad %y seed %g wrt (%x) : (!R, !R, !R) -> !R
  return %dx : !R
}
