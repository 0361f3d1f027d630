// An entry point for each way to meet a number that is not finite. Element [37,5] is the odd one.
!m = tensor<64x32xf32>
!w = tensor<32x32xf32>
!s = tensor<f32>
!loss = tensor<1x1xf32>
!rows = tensor<64x1xf32>

argand.initial "w" = dense<0.5> : !w
argand.initial "left" = dense<2.5> : !s
argand.initial "poison" = dense<0x7FC00000> : !s

// A row in each step. x counts through its elements, and is 0 at [37,5]. q is NaN there, and else 1.
!row = tensor<32xf32>
argand.initial "first" = dense<-1189.0> : !s
func.func @data(%first: !s {argand.state = "first"})
    -> (!s {argand.state = "first"}, !row {argand.output = "x"}, !row {argand.output = "q"}) {
  %count = argand.iota along 0 : tensor<32xi64>
  %x = argand.add %count, %first : (tensor<32xi64>, !s) -> !row
  %q = argand.div %x, %x : !row
  %width = argand.constant dense<32.0> : !s
  %next = argand.add %first, %width : !s
  return %next, %x, %q : !s, !row, !row
}

// Only the second logarithm fails, and only in the fourth step. A product comes after it.
func.func @middle(%x: !m {argand.input = "x"}, %left: !s {argand.state = "left"},
                  %w: !w {argand.state = "w"})
    -> (!s {argand.state = "left"}, !loss {argand.output = "loss"}) {
  %one = argand.constant dense<1.0> : !s
  %square = argand.mul %x, %x : !m loc("a/model.py":1:0)
  %positive = argand.add %square, %one : (!m, !s) -> !m loc("a/model.py":2:0)
  %safe = argand.log %positive : !m loc("a/model.py":3:0)
  %shifted = argand.add %safe, %left : (!m, !s) -> !m loc("a/model.py":4:0)
  %unsafe = argand.log %shifted : !m loc("a/model.py":5:0)
  %size = argand.abs %unsafe : !m loc("a/model.py":6:0)
  %root = argand.sqrt %size : !m loc("a/model.py":7:0)
  %product = argand.matmul %root, %w : (!m, !w) -> !m loc("a/model.py":8:0)
  %loss = argand.reduce sum %product over [0, 1] : (!m) -> !loss loc("a/model.py":9:0)
  %less = argand.sub %left, %one : !s loc("a/model.py":10:0)
  return %less, %loss : !s, !loss
}

func.func @overflow(%x: !m {argand.input = "x"}) -> (!m {argand.output = "p"}) {
  %e = argand.exp %x : !m loc("model.py":20:0)
  %sum = argand.reduce sum %e over [1] : (!m) -> !rows loc("model.py":21:0)
  %one = argand.constant dense<1.0> : !s
  %total = argand.add %sum, %one : (!rows, !s) -> !rows loc("model.py":21:0)
  %p = argand.div %e, %total : (!m, !rows) -> !m loc("model.py":22:0)
  return %p : !m
}

func.func @pole(%x: !m {argand.input = "x"}) -> (!loss {argand.output = "loss"}) {
  %size = argand.abs %x : !m loc("model.py":30:0)
  %log = argand.log %size : !m loc("model.py":31:0)
  %loss = argand.reduce sum %log over [0, 1] : (!m) -> !loss loc("model.py":32:0)
  return %loss : !loss
}

func.func @input(%q: !m {argand.input = "q"}, %w: !w {argand.state = "w"})
    -> (!m {argand.output = "y"}) {
  %product = argand.matmul %q, %w : (!m, !w) -> !m loc("model.py":40:0)
  %y = argand.log %product : !m loc("model.py":41:0)
  return %y : !m
}

func.func @state(%poison: !s {argand.state = "poison"}) -> (!s {argand.state = "poison"}) {
  %new = argand.sqrt %poison : !s loc("model.py":50:0)
  return %new : !s
}

// The transform overflows within, where the host cannot follow it.
!z = tensor<64x32xcomplex<f32>>
func.func @opaque(%x: !m {argand.input = "x"}) -> (!z {argand.output = "y"}) {
  %huge = argand.constant dense<3.0e38> : !s
  %level = argand.max %x, %huge : (!m, !s) -> !m loc("model.py":60:0)
  %z = argand.complex %level, %level : (!m, !m) -> !z loc("model.py":60:0)
  %y = argand.fft fft %z over [0, 1] : !z loc("model.py":61:0)
  return %y : !z
}

// A mask, and logarithms whose NaNs are never chosen. `masked` holds -inf.
func.func @harmless(%x: !m {argand.input = "x"}, %q: !m {argand.input = "q"},
                    %w: !w {argand.state = "w"})
    -> (!m {argand.output = "masked"}, !m {argand.output = "y"}) {
  %zero = argand.constant dense<0.0> : !s
  %hidden = argand.constant dense<0xFF800000> : !s
  %keep = argand.compare gt %x, %zero : (!m, !s) -> tensor<64x32xi1>
  %log = argand.log %x : !m
  %product = argand.matmul %log, %w : (!m, !w) -> !m
  %is_number = argand.compare eq %product, %product : (!m, !m) -> tensor<64x32xi1>
  %y = argand.select %is_number, %product, %zero : (tensor<64x32xi1>, !m, !s) -> !m
  %masked = argand.select %keep, %q, %hidden : (tensor<64x32xi1>, !m, !s) -> !m
  return %masked, %y : !m, !m
}
