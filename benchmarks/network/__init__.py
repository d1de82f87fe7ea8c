"""The jobs that scan network traffic: captures, logs and tables of flows."""
