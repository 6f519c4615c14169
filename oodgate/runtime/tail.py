"""The rest of a network, from one of its tensors on."""

import onnx

from oodgate.runtime.dataflow import inputs_of


def cut_tail(graph: bytes, start: str, output: str) -> bytes:
    """`start` becomes a float input. The image stays one, since the tail may read its shape."""
    model = onnx.load_from_string(graph)
    whole = model.graph
    producers = {name: i for i, node in enumerate(whole.node) for name in node.output}
    needed, waiting = set(), [output]
    while waiting:
        name = waiting.pop()
        if name not in needed and name != start:
            needed.add(name)
            waiting += inputs_of(whole.node[producers[name]]) if name in producers else ()
    weights = {weight.name for weight in whole.initializer}
    tail = onnx.helper.make_graph(
        [whole.node[i] for i in sorted({producers[name] for name in needed & producers.keys()})],
        "tail",
        [
            *(value for value in whole.input if value.name not in weights),
            onnx.helper.make_tensor_value_info(start, onnx.TensorProto.FLOAT, None),
        ],
        [value for value in whole.output if value.name == output],
        [weight for weight in whole.initializer if weight.name in needed],
    )
    model.graph.CopyFrom(tail)
    return bytes(model.SerializeToString())
