// RUN: argand-compile %s -o %t
// RUN: not argand-run %t 2>&1 | FileCheck %s
// RUN: not argand-run %t --entry hoard 2>&1 | FileCheck %s --check-prefix=STATE
// RUN: argand-compile %s -o %t --target cuda
// RUN: %if cuda %{ not %stand_in argand-run %t 2>&1 | FileCheck %s %}
// RUN: %if cuda %{ not %stand_in argand-run %t --entry hoard 2>&1 | FileCheck %s --check-prefix=STATE %}
!tall = tensor<1048576x64xf32>
!wide = tensor<64x1048576xf32>
!square = tensor<1048576x1048576xf32>

// CHECK: cannot allocate {{.*}} entry point 'outer' needs 4.0 TiB: 4.0 TiB of arena,
// CHECK-NEXT: 4.0 TiB f32[1048576,1048576], made at model.py:3
// CHECK-NEXT: 256.0 MiB
func.func @outer(%a: !tall {argand.input = "a"}, %b: !wide {argand.input = "b"})
    -> (!wide {argand.output = "y"}) {
  %ab = argand.matmul %a, %b : (!tall, !wide) -> !square loc("model.py":3:0)
  %y = argand.matmul %b, %ab : (!wide, !square) -> !wide loc("model.py":4:0)
  return %y : !wide
}

// STATE: the step does not fit in the {{.*}} entry point 'hoard' needs 4.0 TiB: 0 B of arena, 4.0 TiB of state
// STATE-NEXT: 4.0 TiB f32[1048576,1048576], state 'table'
argand.initial "table" = dense<0.0> : !square
func.func @hoard(%table: !square {argand.state = "table"}) -> (!square {argand.state = "table"}) {
  %new = argand.neg %table : !square
  return %new : !square
}
