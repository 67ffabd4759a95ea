"""Bytes in, cells out."""
