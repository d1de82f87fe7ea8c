"""How kernels become machine code, and where that code is kept. The decorators are in `_util/kernels.py`."""
