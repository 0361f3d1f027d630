/* Trains the artifact that ../cpp/compile.cc writes on y = 3 x - 1, and saves its state.
 *
 *   train line.argand line.safetensors
 */
#include <stdio.h>
#include <stdlib.h>

#include "argand/c_api.h"

static void check(argand_status status) {
  if (status == ARGAND_OK) return;
  fprintf(stderr, "%s\n", argand_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "Usage: train M.argand STATE.safetensors\n");
    return 2;
  }
  argand_artifact* artifact;
  const argand_signature* signature;
  argand_device* device;
  argand_state* state;
  argand_step *train, *predict;
  check(argand_artifact_load(argv[1], &artifact));
  check(argand_artifact_signature(artifact, &signature));
  check(argand_device_open(signature->target, 0, 0, &device));
  check(argand_state_create(artifact, device, &state));
  check(argand_step_create(artifact, state, "train", &train));
  check(argand_step_create(artifact, state, "predict", &predict));

  const float x[] = {-1, 0, 1, 2}, y[] = {-4, -1, 2, 5};
  check(argand_step_set_input(train, "x", ARGAND_F32, x, sizeof x));
  check(argand_step_set_input(train, "y", ARGAND_F32, y, sizeof y));
  for (int i = 0; i < 200; ++i) check(argand_step_replay(train));
  check(argand_state_save(state, argv[2]));

  double value = 10;
  check(argand_step_set_input(predict, "x", ARGAND_F64, &value, sizeof value));
  check(argand_step_replay(predict));
  check(argand_step_read_output(predict, "y", ARGAND_F64, &value, sizeof value));
  printf("f(10) = %.2f\n", value);

  argand_step_free(predict);
  argand_step_free(train);
  argand_state_free(state);
  argand_device_free(device);
  argand_artifact_free(artifact);
  return 0;
}
