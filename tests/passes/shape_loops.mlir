// RUN: argand-opt --hoist-from-loops %s | FileCheck %s --check-prefix=HOIST
// RUN: argand-opt --shape-loops='arch=x86-64-v3' %s | FileCheck %s --check-prefix=SPLIT

!h = tensor<16x32xf32>
!w = tensor<32x32xf32>
!xs = tensor<100x16x32xf32>

// The projection and the exponential go before the loop, and the sum of products behind it.
// HOIST-LABEL: @recurrent
// HOIST-DAG: argand.matmul {{.*}} -> tensor<1600x32xf32>
// HOIST-DAG: argand.exp
// HOIST: argand.scan_loop 100 trips carrying(%{{[a-z0-9]+}}) over
// HOIST-COUNT-1: argand.matmul
// HOIST-NOT: argand.matmul
// HOIST: argand.yield
// HOIST: argand.matmul {{.*}} (tensor<32x1600xf32>, tensor<1600x32xf32>)

// SPLIT-LABEL: @recurrent
// SPLIT: argand.scan_loop {{.*}}bands = 4
// SPLIT: argand.tanh {{.*}} tensor<4x32xf32>
func.func @recurrent(%h: !h {argand.input = "h"}, %w: !w {argand.input = "w"}, %xs: !xs {argand.input = "xs"})
    -> (!h {argand.output = "h"}, !w {argand.output = "sum"}) {
  %y:2 = argand.scan_loop 100 trips carrying (%h, %w) over (%xs) with (%w) : (!h, !w, !xs, !w) -> (!h, !w) {
  ^bb0(%now: !h, %sum: !w, %x: !h, %m: !w):
    %e = argand.exp %m : !w
    %a = argand.matmul %now, %e : (!h, !w) -> !h
    %b = argand.matmul %x, %m : (!h, !w) -> !h
    %c = argand.add %a, %b : !h
    %next = argand.tanh %c : !h
    %t = argand.transpose %next [1, 0] : (!h) -> tensor<32x16xf32>
    %outer = argand.matmul %t, %x : (tensor<32x16xf32>, !h) -> !w
    %total = argand.add %sum, %outer : !w
    argand.yield %next, %total : !h, !w
  }
  return %y#0, %y#1 : !h, !w
}

// With no carry but a sum, no loop is left.
// HOIST-LABEL: @map
// HOIST-NOT: argand.scan_loop
// HOIST: argand.sin {{.*}} tensor<100x16x32xf32>
// HOIST-NOT: argand.scan_loop
// HOIST: return
func.func @map(%h: !h {argand.input = "h"}, %xs: !xs {argand.input = "xs"}) -> (!h {argand.output = "h"}) {
  %y = argand.scan_loop 100 trips carrying (%h) over (%xs) with () : (!h, !xs) -> !h {
  ^bb0(%sum: !h, %x: !h):
    %s = argand.sin %x : !h
    %total = argand.add %sum, %s : !h
    argand.yield %total : !h
  }
  return %y : !h
}

// The sum over all elements comes back into each, so there are no rows.
// SPLIT-LABEL: @coupled
// SPLIT: argand.scan_loop {{.*}}bands = 1
func.func @coupled(%h: !h {argand.input = "h"}) -> (!h {argand.output = "h"}) {
  %y = argand.scan_loop 100 trips carrying (%h) over () with () : (!h) -> !h {
  ^bb0(%now: !h):
    %sum = argand.reduce sum %now over [0, 1] : (!h) -> tensor<1x1xf32>
    %next = argand.div %now, %sum : (!h, tensor<1x1xf32>) -> !h
    argand.yield %next : !h
  }
  return %y : !h
}

// A weight that overflows the first-level cache is stored in panels of one vector's columns.
// HOIST-LABEL: @wide
// HOIST: %[[PANELS:.*]] = argand.transpose {{.*}} -> tensor<16x128x8xf32>
// HOIST: argand.scan_loop {{.*}} with({{.*}}%[[PANELS]])
func.func @wide(%h: tensor<4x128xf32> {argand.input = "h"}, %w: tensor<128x128xf32> {argand.input = "w"})
    -> (tensor<4x128xf32> {argand.output = "h"}) {
  %y = argand.scan_loop 100 trips carrying (%h) over () with (%w)
      : (tensor<4x128xf32>, tensor<128x128xf32>) -> tensor<4x128xf32> {
  ^bb0(%now: tensor<4x128xf32>, %m: tensor<128x128xf32>):
    %next = argand.matmul %now, %m : (tensor<4x128xf32>, tensor<128x128xf32>) -> tensor<4x128xf32>
    argand.yield %next : tensor<4x128xf32>
  }
  return %y : tensor<4x128xf32>
}
