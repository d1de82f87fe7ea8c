"""Running ONNX networks, without onnxruntime's telemetry."""

import os

from threatsift._util.arrays import Array

# It must be set before the import; `disable_telemetry_events()` comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


class Network:
    """An ONNX network on the processor. Whatever is wrong with it raises `ValueError`."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise ValueError("the network is not valid ONNX") from error

    def run(self, **inputs: Array) -> Array:
        """Return the network's first output for these inputs."""
        try:
            output: Array = self._session.run(None, inputs)[0]
        except Exception as error:
            raise ValueError("the network does not fit its inputs") from error
        return output
