"""Running a graph: float32 `inputs` of shape [rows, columns], NaN for missing, to `risk` of shape [rows]."""

from typing import TYPE_CHECKING

from labcue.errors import BundleError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

INPUT, OUTPUT = "inputs", "risk"


class Graph:
    def __init__(self, onnx: bytes) -> None:
        # A command that runs no model is spared its import, and NumPy's.
        import onnxruntime

        self.onnx = onnx
        options = onnxruntime.SessionOptions()
        # A call is a few rows. Threads would cost more than they save, and change the order of sums.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])

    def __reduce__(self) -> tuple[type["Graph"], tuple[bytes]]:
        """A session cannot be pickled, so a worker process makes its own from the bytes."""
        return Graph, (self.onnx,)

    def predict(self, rows: "ArrayLike") -> "NDArray[np.float64]":
        import numpy as np

        matrix = np.asarray(rows, dtype=np.float32)
        risks = np.asarray(self._session.run([OUTPUT], {INPUT: matrix})[0], dtype=np.float64).ravel()
        # NaN compares false with every threshold, and would pass for a quiet patient.
        if len(risks) != len(matrix) or not 0 <= risks.min(initial=0) <= risks.max(initial=0) <= 1:
            raise BundleError("the model did not give one probability for each row")
        return risks
