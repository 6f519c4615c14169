"""Giving every tapped graph the same inputs, whatever input the user's model declares.

A graph for pictures has two inputs. Each run fills one, and gives the other a batch of no images.

    PIXELS   uint8 (images, height, width, channels), which the graph normalises
    INPUT    float32 (images, channels, height, width), already normalised, for pictures whose
             values do not fit in 8 bits

A graph for volumes has only INPUT, as float32 (images, channels, x, y, z).
"""

import numpy as np
from onnx import TensorProto, helper

from detectors import Array
from oodgate.imaging import AnyPreprocessing, ChannelOrder, Preprocessing
from oodgate.runtime.analysis.input_signature import InputSignature
from oodgate.runtime.rewriting.editor import Editor

PIXELS, INPUT = "oodgate.pixels", "oodgate.input"
_JOINED_INPUTS = "oodgate.image"  # the normalised PIXELS, then INPUT, along the batch axis


def tapped_inputs(images: Array) -> dict[str, Array]:
    """Return a tapped graph's inputs for a batch of uint8 pixels or of normalised float tensors."""
    if images.ndim == 5:
        return {INPUT: images}
    no_images = images[:0]
    if images.dtype == np.uint8:
        return {PIXELS: images, INPUT: np.moveaxis(no_images, 3, 1).astype(np.float32)}
    return {PIXELS: np.moveaxis(no_images, 1, 3).astype(np.uint8), INPUT: images}


def replace_input(
    editor: Editor, signature: InputSignature, preprocessing: AnyPreprocessing
) -> None:
    """Replace the model's own input by the standard inputs, converted to its layout and type."""
    image, channels, size = INPUT, preprocessing.channels, preprocessing.size or ()
    if isinstance(preprocessing, Preprocessing):
        normalised = _add_normalisation(editor, preprocessing)
        image = editor.add("Concat", normalised, INPUT, axis=0, name=_JOINED_INPUTS)
        pixels = helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, [None, *size, channels])
        editor.graph.input.append(pixels)
    if signature.channels_last:
        image = editor.add("Transpose", image, perm=[0, *range(2, 2 + len(size)), 1])
    if signature.dtype.kind != "f":  # a Cast alone would truncate, and Round needs opset 11
        image = editor.add("Floor", editor.add("Add", image, editor.constant(0.5)))
    element_type = helper.np_dtype_to_tensor_dtype(signature.dtype)
    editor.add("Cast", image, name=signature.name, to=element_type)
    old_input = next(value for value in editor.graph.input if value.name == signature.name)
    old_input.CopyFrom(
        helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [None, channels, *size])
    )


def keep_one_input(editor: Editor, kept: str, name: str, batch: int | None) -> None:
    """Make `kept`, which is PIXELS or INPUT, the graph's only input, and rename it to `name`.

    `batch` fixes the batch size, and None allows any. The caller must prune the graph afterwards,
    to remove the operators that read the other input.
    """
    concat = next(node for node in editor.graph.node if _JOINED_INPUTS in node.output)
    del concat.input[1 if kept == PIXELS else 0]
    editor.add("Identity", name, name=kept)
    tensor_type = next(value for value in editor.graph.input if value.name == kept).type.tensor_type
    shape = [batch or "images", *(dim.dim_value for dim in tensor_type.shape.dim[1:])]
    new_input = helper.make_tensor_value_info(name, tensor_type.elem_type, shape)
    del editor.graph.input[:]
    editor.graph.input.append(new_input)


def _add_normalisation(editor: Editor, preprocessing: Preprocessing) -> str:
    """Add the operators that turn PIXELS into a normalised, channels-first float tensor.

    They repeat the preprocessing's own arithmetic step for step, so that a picture gives exactly
    the same result through either input.
    """
    pixels = editor.add("Cast", PIXELS, to=TensorProto.FLOAT)  # TensorRT can only cast uint8
    planes = editor.add("Transpose", pixels, perm=[0, 3, 1, 2])
    tensor = editor.add("Div", planes, editor.constant(255))
    # Each constant fills a whole row of pixels. ONNX Runtime may move the Transpose to the end, and
    # would then be slow to broadcast over three values.
    row_shape = preprocessing.channels, 1, preprocessing.size[1]
    for op, values in (("Sub", preprocessing.mean), ("Div", preprocessing.std)):
        rows = np.broadcast_to(np.reshape(values, (-1, 1, 1)), row_shape)
        tensor = editor.add(op, tensor, editor.constant(rows))
    if preprocessing.channel_order is ChannelOrder.BGR:
        reversed_channels = editor.constant(range(preprocessing.channels)[::-1], np.int64)
        tensor = editor.add("Gather", tensor, reversed_channels, axis=1)
    return tensor
