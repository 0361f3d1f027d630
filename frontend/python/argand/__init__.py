"""Argand compiles whole training steps. Its PyTorch interface is `argand.torch`."""
