"""Follows what traced code does to Python's objects. docs/pytorch-watching.md describes how."""
