"""PyTorch's own samples for each operator, run through Argand and compared with eager."""
