"""Packet decoding, the flow table and time windows.

Nothing here does I/O or reads a clock: bytes and packets come in, time is taken from the packets,
and so files, streams and tests share one path. The hot loops are Numba kernels over whole chunks.
"""
