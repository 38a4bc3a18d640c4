"""Synthetic marrow smears in YOLO's layout."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

PATIENTS = {"train": 22, "val": 8, "test": 10}
IMAGES_PER_PATIENT = 5

# Optical density in red, green and blue, as Wright–Giemsa gives it.
_RED_CELL = np.array([0.14, 0.36, 0.30])
_NUCLEUS = np.array([0.72, 1.55, 0.56])
_PLASMA_CYTOPLASM = np.array([0.80, 0.78, 0.22])
_PALE_CYTOPLASM = np.array([0.20, 0.36, 0.14])


class Setup(NamedTuple):
    """A microscope and its camera."""

    light: tuple[float, float, float]
    size: tuple[int, int] = (384, 288)
    zoom: float = 1.0
    eyepiece: bool = False  # a lit circle that takes up about half of the photo


PLAIN_SETUPS = [Setup((0.93, 0.89, 0.92)), Setup((0.95, 0.90, 0.84))]
# After the photos in the figures of the PCMMD paper: violet, dim, yellow, grey-green and green light.
_VARIED_SETUPS = [
    Setup((0.95, 0.86, 0.97), zoom=1.4),
    Setup((0.78, 0.70, 0.74), zoom=2.0),
    Setup((0.96, 0.87, 0.74), (512, 384), 0.7, eyepiece=True),
    Setup((0.62, 0.66, 0.58), (384, 512), 0.85, eyepiece=True),
    Setup((0.86, 0.90, 0.74), (384, 512), 1.0, eyepiece=True),
]


def write_demo(
    folder: Path, patients: dict[str, int] = PATIENTS, images: int = IMAGES_PER_PATIENT, varied: bool = False
) -> None:
    table, setups = ["file,patient,lab,diagnosis"], _VARIED_SETUPS if varied else PLAIN_SETUPS
    splits = [split for split, count in patients.items() for _ in range(count)]
    for patient, split in enumerate(splits, start=1):
        rng = np.random.RandomState(patient)
        diseased, lab = patient % 2 == 1, patient // 2 % len(setups)
        stain = rng.uniform(0.85, 1.15) * rng.uniform(0.92, 1.08, 3)
        light = np.array(setups[lab].light) * rng.uniform(0.95, 1.03)
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for number in range(1, images + 1):
            smear = Smear(rng, setups[lab])
            rows = smear.populate(plasma_share=0.55 if diseased else 0.06)
            name, diagnosis = f"synthetic{patient:02}_{number}", "diseased" if diseased else "normal"
            photo = cv2.imencode(".jpg", smear.photograph(stain, light)[..., ::-1])[1]
            (folder / "images" / split / f"{name}.jpg").write_bytes(photo.tobytes())
            (folder / "labels" / split / f"{name}.txt").write_text("".join(rows))
            table.append(f"{name}.jpg,synthetic{patient:02},lab {'ABCDE'[lab]},{diagnosis}")
    (folder / "metadata.csv").write_text("\n".join(table) + "\n")
    config = [f"{split}: images/{split}" for split in patients]
    (folder / "data.yaml").write_text("\n".join([*config, "names: [plasma_cell, non_plasma_cell]\n"]))


def demo_picture(seed: int = 0) -> np.ndarray:
    smear = Smear(np.random.RandomState(seed), PLAIN_SETUPS[0])
    smear.populate(plasma_share=0.5)
    return smear.photograph(np.ones(3), np.full(3, 0.92))


class Smear:
    """One field. Cells add their optical density; the labels depend on the random stream alone."""

    def __init__(self, rng: np.random.RandomState, setup: Setup) -> None:
        self.rng, self.size, self.zoom = rng, np.array(setup.size), setup.zoom
        self.density = np.zeros((*setup.size[::-1], 3), np.float32)
        grain = cv2.GaussianBlur(rng.standard_normal(setup.size[::-1]).astype(np.float32), (0, 0), 1.1 * self.zoom)
        self.grain = grain / grain.std()
        self.middle, self.field_radius = self.size / 2, np.inf
        if setup.eyepiece:
            self.middle = self.middle + rng.uniform(-0.06, 0.06, 2) * min(self.size)
            self.field_radius = rng.uniform(0.43, 0.48) * min(self.size)

    def populate(self, plasma_share: float) -> list[str]:
        rng, rows = self.rng, []
        taken = np.empty((0, 3))
        for _ in range(rng.randint(5, 11) * (1 if np.isinf(self.field_radius) else 3)):
            plasma = rng.uniform() < plasma_share
            radius = self.zoom * (rng.uniform(20, 27) if plasma else rng.uniform(14, 24))
            axes, angle = radius * np.array([1, rng.uniform(0.75, 0.95)]), rng.uniform(0, 2 * np.pi)
            centre = rng.uniform(radius, self.size - radius)
            if (
                self._is_lit(centre, radius)
                and (np.hypot(*(taken[:, :2] - centre).T) > 0.9 * (taken[:, 2] + radius)).all()
            ):
                taken = np.vstack([taken, [*centre, radius]])
                (self._plasma_cell if plasma else self._other_cell)(centre, axes, angle)
                cos, sin = np.cos(angle), np.sin(angle)
                size = 2 * np.hypot(axes * cos, axes[::-1] * sin)
                x, y, width, height = np.concatenate([centre, size]) / np.tile(self.size, 2)
                rows.append(f"{0 if plasma else 1} {x:.5f} {y:.5f} {width:.5f} {height:.5f}\n")
        for _ in range(round(rng.randint(130, 260) / self.zoom**2)):
            centre, radius = rng.uniform(0, self.size), self.zoom * rng.uniform(10, 13)
            if (
                self._is_lit(centre, -radius)
                and (np.hypot(*(taken[:, :2] - centre).T) > taken[:, 2] + 0.7 * radius).all()
            ):
                taken = np.vstack([taken, [*centre, 0.8 * radius]])
                axes, angle = radius * np.array([1, rng.uniform(0.82, 1)]), rng.uniform(0, np.pi)
                self._blob(centre, axes, angle, _RED_CELL * rng.uniform(0.85, 1.15), grain=0.03)
                self._blob(centre, axes * 0.45, angle, -0.5 * _RED_CELL, softness=6)
        for _ in range(rng.randint(2, 9)):  # platelets and precipitate
            self._blob(rng.uniform(0, self.size), self.zoom * rng.uniform(1, 3.5, 2), 0, 0.6 * _NUCLEUS, grain=0.3)
        return rows

    def photograph(self, stain: np.ndarray, light: np.ndarray) -> np.ndarray:
        width, height = self.size
        x, y = np.linspace(-1, 1, width), np.linspace(-1, 1, height)[:, None]
        from_middle = np.hypot(np.arange(width) - self.middle[0], np.arange(height)[:, None] - self.middle[1])
        lit = (1 - 0.07 * (x**2 + y**2)) * np.clip((self.field_radius - from_middle) / 3, 0.03, 1)
        passed = np.exp(-np.maximum(self.density, 0) * stain - 0.008 * self.grain[..., None])
        image = (255 * light * lit[..., None] * passed).astype(np.float32)
        image = cv2.GaussianBlur(image, (0, 0), self.rng.uniform(0.4, 0.9))
        return np.clip(image + 1.5 * self.rng.standard_normal((height, width, 1)), 0, 255).astype(np.uint8)

    def _is_lit(self, centre: np.ndarray, radius: float) -> bool:
        return bool(np.hypot(*(centre - self.middle)) + radius < self.field_radius)

    def _plasma_cell(self, centre: np.ndarray, axes: np.ndarray, angle: float) -> None:
        """Deep blue cytoplasm, a round nucleus pushed to one end, and a pale halo beside it."""
        along = axes[0] * np.array([np.cos(angle), np.sin(angle)])
        self._blob(centre, axes, angle, _PLASMA_CYTOPLASM * self.rng.uniform(0.75, 1.1), grain=0.06)
        self._blob(centre - 0.22 * along, axes * 0.36, angle, -0.5 * _PLASMA_CYTOPLASM, softness=8)
        nucleus = np.full(2, axes[1] * self.rng.uniform(0.52, 0.62))
        self._blob(centre + 0.42 * along, nucleus, angle, _NUCLEUS - 0.7 * _PLASMA_CYTOPLASM, grain=0.2)

    def _other_cell(self, centre: np.ndarray, axes: np.ndarray, angle: float) -> None:
        """A small lymphocyte or erythroblast, or a larger granulocyte with a lobed nucleus."""
        if axes[0] < 18 * self.zoom:
            self._blob(centre, axes, angle, 0.5 * _PLASMA_CYTOPLASM, grain=0.05)
            self._blob(centre, axes * self.rng.uniform(0.7, 0.88), angle, 0.9 * _NUCLEUS, grain=0.12)
            return
        self._blob(centre, axes, angle, _PALE_CYTOPLASM * self.rng.uniform(0.8, 1.4), grain=0.2)
        for lobe in angle + 1.25 * np.arange(self.rng.randint(2, 5)):
            offset = 0.45 * axes[1] * np.array([np.cos(lobe), np.sin(lobe)])
            self._blob(centre + offset, axes * (0.27, 0.42), lobe, 0.75 * _NUCLEUS, grain=0.14)

    def _blob(
        self,
        centre: np.ndarray,
        axes: np.ndarray,
        angle: float,
        density: np.ndarray,
        grain: float = 0.0,
        softness: float = 1.2,
    ) -> None:
        softness *= self.zoom
        reach = axes.max() + softness + 2
        (left, top), (right, bottom) = (np.clip(centre + d, 0, self.size).astype(int) for d in (-reach, reach))
        x = np.arange(left, right) + 0.5 - centre[0]
        y = np.arange(top, bottom)[:, None] + 0.5 - centre[1]
        u, v = (x * np.cos(angle) + y * np.sin(angle)) / axes[0], (y * np.cos(angle) - x * np.sin(angle)) / axes[1]
        outline = 1 + 0.025 * np.sin(3 * np.arctan2(v, u) + centre[0])
        inside = np.clip((outline - np.hypot(u, v)) * axes.min() / softness + 0.5, 0, 1)
        window = np.s_[top:bottom, left:right]
        self.density[window] += (inside * (1 + grain * self.grain[window]))[..., None] * density
