"""Tables that hold evidence by key and time, and the kernels that group their rows."""
