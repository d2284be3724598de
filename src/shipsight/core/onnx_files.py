"""Opens our ONNX files. Each call runs on one core, and callers run several side by side."""

from pathlib import Path
from typing import Any

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.outputs import starts_with

PRODUCER = "shipsight"
# How protobuf writes the producer's name, which is the file's second field.
ONNX_SIGNATURE = b"\x12" + bytes([len(PRODUCER)]) + PRODUCER.encode()


def open_session(source: Path | bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For Windows, and for a program that loaded it before shipsight.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no base class.
        if isinstance(source, bytes):
            raise ShipsightError(f"ONNX Runtime can't run this graph: {first_line(error)}") from None
        cause = (
            "is truncated or damaged; copy it again" if starts_with(source, ONNX_SIGNATURE) else "is not an ONNX file"
        )
        raise ShipsightError(f"{source} {cause}") from None
