// A GPU's accesses have 16 bytes wherever that leaves it enough blocks.
// RUN: rm -rf %t && argand-compile %s -o %t.argand --cuda-arch sm_90 --dump-dir %t
// RUN: cat %t/*.ptx | FileCheck %s --implicit-check-not=ld.global --implicit-check-not=st.global

!large = tensor<1048576xf32>
!half = tensor<524288xf32>
!small = tensor<999xcomplex<f32>>

// CHECK-LABEL: .entry argand0_0_update(
// The first load is the fault flag's.
// CHECK: ld.global.nc.b64
// CHECK-COUNT-2: ld.global{{(.nc)?.(v4.b32|v2.b64)}}
// CHECK: st.global.{{v4.b32|v2.b64}}
func.func @update(%w: !large {argand.state = "w"}, %g: !large {argand.input = "g"})
    -> (!large {argand.state = "w"}) {
  %new = argand.sub %w, %g : !large
  return %new : !large
}

// CHECK-LABEL: .entry argand1_0_loop0(
// CHECK-COUNT-2: ld.global.nc.{{v4.b32|v2.b64}}
// CHECK: st.global.{{v4.b32|v2.b64}}
func.func @aligned_parts(%a: !half {argand.input = "a"}, %b: !half {argand.input = "b"})
    -> (!large {argand.output = "y"}) {
  %y = argand.concat %a, %b along 0 : (!half, !half) -> !large
  return %y : !large
}

// CHECK-LABEL: .entry argand2_0_loop0(
// CHECK: ld.global.nc.{{v2.b32|b64}}
// CHECK: st.global.{{v2.b32|b64}}
func.func @a_complex_number_is_one_access(%z: !small {argand.input = "z"})
    -> (!small {argand.output = "square"}) {
  %square = argand.mul %z, %z : !small
  return %square : !small
}
