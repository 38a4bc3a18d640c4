"""What a model implements.

Every constructor takes `num_classes`, `pretrained` (a bool or a file) and the plain arguments of its YAML file.
Images arrive as float RGB in 0…1, shaped (images, 3, height, width); boxes are in those pixels.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from bench.core.dataset import Task
from bench.core.errors import UserError
from bench.core.model import Limits, Pretraining, Targets

_SILENT = -30.0

Found = tuple[Tensor, Tensor, Tensor]  # one image's boxes, scores and classes


class Model(nn.Module):
    task: ClassVar[Task]
    pad_to: int = 32  # both sides of its input are a multiple of this
    is_local = False  # whether what it finds in a place rests on nearby pixels alone, and so not on the image's size
    runs_its_arguments: ClassVar[bool] = False  # if so, loading it needs trust=true
    exportable: ClassVar[bool] = True  # whether tracing its `predict` gives an ONNX graph
    static_loss: ClassVar[bool] = False  # whether `loss` keeps to fixed shapes and reads nothing back, and so compiles
    citations: tuple[str, ...] = ()  # for a paper's methods
    pretraining = Pretraining()

    @classmethod
    def complete_arguments(cls, arguments: dict[str, Any], cell_sizes: np.ndarray) -> dict[str, Any]:
        """The arguments to store, given each training cell's width and height in input pixels."""
        return arguments

    @classmethod
    def sized_arguments(cls, arguments: dict[str, Any], image_size: int) -> dict[str, Any]:
        """The arguments to store, for a model that must be built for one input size, or from a hub's config."""
        return arguments

    def stages(self) -> list[list[nn.Parameter]]:
        """Its backbone's parameters from the input on, in the groups that `trainer.freeze` counts."""
        backbone: Any = self.staged_backbone()
        return backbone.parameter_stages() if backbone else []

    def staged_backbone(self) -> nn.Module | None:
        return next((part for part in self.modules() if hasattr(part, "parameter_stages")), None)

    def size(self) -> int:
        """How many numbers it has learnt."""
        return sum(parameter.numel() for parameter in self.parameters())

    def copy_matching(self, state: Mapping[str, Tensor]) -> float:
        """Take each tensor whose name and shape fit, and return the share of the weights that this covers."""
        shapes = {name: tensor.shape for name, tensor in self.state_dict().items()}
        fitting = {name: tensor for name, tensor in state.items() if shapes.get(name) == tensor.shape}
        self.load_state_dict(fitting, strict=False)
        return sum(shapes[name].numel() for name in fitting) / max(1, sum(shape.numel() for shape in shapes.values()))


class Detector(Model):
    task = "detection"

    def loss(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Named terms; their sum is minimised."""
        raise NotImplementedError

    def predict(self, images: Tensor, limits: Limits) -> list[Found]:
        raise NotImplementedError

    def class_layers(self) -> list[nn.Module]:
        """The convolutions whose channels are independent logits of the classes, for one anchor after another."""
        raise UserError(
            "This model cannot leave a class out of its loss, and not all of the datasets label all classes. Use a "
            "YOLO, RetinaNet or FCOS, or drop the class with dataset.class_map."
        )

    @contextmanager
    def learning_only(self, labelled: Tensor) -> Iterator[None]:
        """`labelled` is (images, classes). Any other logit is held so low that it has neither loss nor gradient."""

        def silence(layer: nn.Module, inputs: Any, logits: Tensor) -> Tensor:
            is_labelled = labelled.repeat(1, logits.shape[1] // labelled.shape[1])
            return logits.masked_fill(~is_labelled[..., None, None], _SILENT)

        with ExitStack() as hooks:
            for layer in self.class_layers():
                hooks.enter_context(layer.register_forward_hook(silence))
            yield


class Classifier(Model):
    """`forward` returns logits."""

    task = "classification"
    label_smoothing = 0.0

    def loss(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"class": functional.cross_entropy(self(images), labels, label_smoothing=self.label_smoothing)}

    def predict(self, images: Tensor) -> Tensor:
        return self(images).softmax(dim=1)

    def features(self, images: Tensor) -> Tensor:
        """One vector an image, from which it classifies."""
        raise UserError(f"{type(self).__name__} has no features to give.")

    def explained_layer(self) -> tuple[nn.Module, nn.Module] | None:
        """For heat maps: a network from images to logits, and its last layer whose output has places."""
        return None

    def explain(self, pixels: np.ndarray) -> np.ndarray | None:
        """A picture of what the model sees in this 8-bit image, for the report."""
        return None


class FittedClassifier(Classifier):
    """Learns by one fit over the collected features, not by gradients. What it learns goes into buffers."""

    def fit(self, features: np.ndarray, labels: np.ndarray) -> None:
        raise NotImplementedError

    def size(self) -> int:
        return super().size() + sum(buffer.numel() for buffer in self.buffers())
