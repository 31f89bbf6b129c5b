"""Putting a bundle's ONNX graph together."""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, compose, helper, numpy_helper

from labcue.model_store.runtime import INPUT, OUTPUT

OPSETS = {"": 15, "ai.onnx.ml": 1}
IR_VERSION = 8


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """An older graph lists its weights among its inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [entry for entry in graph.input if entry.name not in weights]


class Builder:
    """Each method gives the name of what it has added."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype=dtype), name))
        return name

    def op(self, kind: str, *inputs: str, axis: int | None = None, to: int | None = None) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, axis=axis, to=to))
        return name

    def columns(self, table: str, indices: ArrayLike) -> str:
        return self.op("Gather", table, self.constant(indices, np.int64), axis=1)

    def row_sums(self, table: str) -> str:
        # Not by MatMul, whose kernel, and so its last digit, depends on the size of the batch.
        return self.op("ReduceSum", table, self.constant([1], np.int64))

    def line(self, value: str, intercept: ArrayLike, slope: ArrayLike) -> str:
        return self.op("Add", self.op("Mul", value, self.constant(slope)), self.constant(intercept))

    def clipped(self, value: str, low: ArrayLike, high: ArrayLike) -> str:
        return self.op("Min", self.op("Max", value, self.constant(low)), self.constant(high))

    def embedded(self, model: onnx.ModelProto, *inputs: str) -> list[str]:
        """Another graph, on these inputs. Gives its outputs."""
        graph = compose.add_prefix_graph(model.graph, f"g{len(self.nodes)}.")
        fed = [entry.name for entry in fed_inputs(graph)]
        self.nodes += [
            helper.make_node("Identity", [ours], [theirs], theirs) for ours, theirs in zip(inputs, fed, strict=True)
        ]
        self.nodes += graph.node
        self.constants += graph.initializer
        return [output.name for output in graph.output]

    def finished(self, logit: str, columns: int) -> bytes:
        # ONNX Runtime's Sigmoid is exact to 1e-7, which is coarse for risks of 1 in 100,000.
        return self.giving(
            self.op("Reciprocal", self.op("Add", self.constant(1), self.op("Exp", self.op("Neg", logit)))), columns
        )

    def giving(self, risk: str, columns: int, opsets: dict[str, int] = OPSETS, version: int = IR_VERSION) -> bytes:
        self.nodes.append(helper.make_node("Reshape", [risk, self.constant([-1], np.int64)], [OUTPUT], OUTPUT))
        graph = helper.make_graph(
            self.nodes,
            "labcue",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["rows", columns])],
            [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["rows"])],
            self.constants,
        )
        imports = [helper.make_opsetid(domain, number) for domain, number in opsets.items()]
        document = helper.make_model(graph, opset_imports=imports, ir_version=version, producer_name="labcue")
        onnx.checker.check_model(document)
        return bytes(document.SerializeToString())

    def splits(self) -> set[tuple[int, float]]:
        """The column and the value of each split of each tree."""
        found: set[tuple[int, float]] = set()
        for node in (node for node in self.nodes if node.op_type.startswith("TreeEnsemble")):
            its = {attribute.name: attribute for attribute in node.attribute}
            branches = zip(
                its["nodes_featureids"].ints, its["nodes_values"].floats, its["nodes_modes"].strings, strict=True
            )
            found |= {(column, value) for column, value, mode in branches if mode != b"LEAF"}
        return found
