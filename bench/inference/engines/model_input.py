"""From a batch of 8-bit pictures to what models take, and on from what they give. It is in the exported graph."""

import torch
from torch import Tensor

from bench.core.model import Calibration, Colour, Preprocessing
from bench.imaging.batching import PAD_COLOUR

_GRID = 32  # the bare slide is looked for among 32×32 pixels
_GLINTS, _BRIGHTEST = 20, 128  # of those, it is the brightest eighth, less the very brightest
_STRONGEST_GAIN = 2.5
_USUAL_MEAN, _USUAL_SPREAD = 0.45, 0.225
_FLAT = 0.02  # a channel with less spread than this holds little but noise


def as_input(pixels: Tensor, settings: Preprocessing) -> Tensor:
    """From (images, height, width, 3) to (images, 3, height, width), about 0…1; the memory stays channels-last."""
    if settings.frames_cell:
        return _standardised(pixels.float().permute(0, 3, 1, 2) / 255)
    if settings.lamp is None:
        return (pixels.float() / 255).permute(0, 3, 1, 2)
    return (pixels.float() * _levelling(pixels, settings.lamp)).clamp(max=1).permute(0, 3, 1, 2)


def as_output(probabilities: Tensor, calibration: Calibration | None) -> Tensor:
    return calibration.of(probabilities, probabilities.new_tensor) if calibration else probabilities


def _standardised(images: Tensor) -> Tensor:
    """Each channel of each picture gets a natural photo's mean and spread, which undoes the lamp and the contrast."""
    centred = images - images.mean(dim=(2, 3), keepdim=True)
    spread = centred.square().mean(dim=(2, 3), keepdim=True).sqrt()
    return centred * (_USUAL_SPREAD / (spread + _FLAT)) + _USUAL_MEAN


def _levelling(pixels: Tensor, lamp: Colour) -> Tensor:
    """The factors to 0…1 that give each picture's bare slide the colour `lamp`, and leave its padding as it is."""
    middles = 2 * torch.arange(_GRID, device=pixels.device) + 1
    rows = pixels.index_select(1, middles * pixels.shape[1] // (2 * _GRID)).float()
    column_numbers = middles * pixels.shape[2] // (2 * _GRID)
    columns = pixels.index_select(2, column_numbers).float()
    colours = rows.index_select(2, column_numbers).flatten(1, 2)
    # Ranked by the product of the channels, the same pixels lead under any lamp.
    brightness = colours.log1p().sum(dim=2) * _is_picture(colours, 2)
    brightest = brightness.topk(_BRIGHTEST).indices[:, _GLINTS:, None].expand(-1, -1, 3)
    slide = colours.gather(1, brightest).mean(dim=1).clamp(min=1)
    gain = (slide.new_tensor(lamp) / slide).clamp(1 / _STRONGEST_GAIN, _STRONGEST_GAIN)
    # Whole rows at a time: a processor is slow to repeat a factor over only three numbers.
    along_a_row = _is_picture(rows, (1, 3))[:, None, :, None] * (gain[:, None, None] - 1) / 255
    return _is_picture(columns, (2, 3))[:, :, None, None] * along_a_row + 1 / 255


def _is_picture(colours: Tensor, axes: int | tuple[int, int]) -> Tensor:
    """1 where anything along these axes differs from the padding, else 0."""
    return (colours - PAD_COLOUR).abs().amax(dim=axes).clamp(max=1)
