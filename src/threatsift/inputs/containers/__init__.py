"""What holds other inputs: compression and archives. They share one set of limits, however they are nested."""
