"""Follows what traced code does to Python's objects. docs/pytorch-python.md describes how."""
