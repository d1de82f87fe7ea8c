"""How a kernel runs: as cached machine code, or as Python while a small input does not repay compiling it."""
