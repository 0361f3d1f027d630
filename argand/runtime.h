// All that a program needs to replay an artifact. Link `argand_runtime`, which needs no LLVM.
#pragma once

#include "runtime/artifact/artifact.h"
#include "runtime/checkpoint.h"
#include "runtime/data/npy.h"
#include "runtime/data/safetensors.h"
#include "runtime/data/tensor_file.h"
#include "runtime/device.h"
#include "runtime/group.h"
#include "runtime/state.h"
#include "runtime/step.h"
