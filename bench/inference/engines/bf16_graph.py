"""Two changes that keep a graph's scores in bfloat16 near those in 32 bits."""

from typing import Any

import numpy as np
import openvino
from openvino import opset13 as operations

_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = np.array([0, 2, 3, 1]), np.array([0, 3, 1, 2])
_LEAST = np.float32(-1e30)


def cut_off_stem(model: Any) -> Any | None:
    """What precedes the second convolution, to be run in 32 bits. `model` takes its output as a further input.

    Cells differ little from the bright slide, so rounding the picture moves scores more than all later rounding does.
    """
    convolutions = [node for node in model.get_ordered_ops() if node.get_type_name().endswith("Convolution")]
    if len(convolutions) < 2:
        return None
    features = convolutions[1].input_value(0)
    readers = features.get_target_inputs()
    # Both parts work with the channels last, so in this order nothing is rearranged between them.
    handed_over = operations.transpose(features, _TO_CHANNELS_LAST)
    stem = openvino.Model([operations.result(handed_over)], model.get_parameters()).clone()
    taken_over = operations.parameter(handed_over.get_output_partial_shape(0), np.float32)
    restored = operations.transpose(taken_over, _TO_CHANNELS_FIRST).output(0)
    for reader in readers:
        reader.replace_source_output(restored)
    model.add_parameters([taken_over])
    return stem


def keep_head_biases(model: Any) -> None:
    """A detector's last biases lie near -6, where rounding would shift every score alike. So the lost part is added."""
    for node in model.get_ordered_ops():
        readers = node.output(0).get_target_inputs() if _is_bias(node) else set()
        if {reader.get_node().get_type_name() for reader in readers} & {"Transpose", "Reshape"}:
            exact = node.input_value(1)
            coarse = operations.floor(exact)  # small whole numbers lose nothing
            node.input(1).replace_source_output(coarse.output(0))
            # With nothing between them, OpenVINO would join the two sums again.
            mended = operations.add(operations.maximum(node, _LEAST), operations.subtract(exact, coarse))
            for reader in readers:
                reader.replace_source_output(mended.output(0))


def _is_bias(node: Any) -> bool:
    return node.get_type_name() == "Add" and node.input_value(0).get_node().get_type_name() == "Convolution"
