"""A `conf/dataset` file, typed. The file is flat; here its keys are grouped by the step that uses them."""

import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal

import msgspec

from bench.core.roles import Role
from bench.data import readers

Share = Annotated[float, msgspec.Meta(gt=0, lt=1)]
Microns = Annotated[float, msgspec.Meta(gt=0, le=1000)]

# Version 0.2 stored these for every format. The recipe is chosen while the config is composed.
_UNSET_OPTIONS = {"per_class": None, "last_image": None, "domains": "scanner"}
_TRAINING_KEYS = ("recipe", "epochs")


class Download(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    sha256: str | None = None
    save_as: str | None = None  # for a single file; anything else is a zip archive


class Release(msgspec.Struct, frozen=True):
    """Where a published dataset is found, and whose it is."""

    folders: tuple[str, ...] = ()  # globs under the data root; a download goes to the first
    marker: str | None = None  # a file that marks the set's top folder, however deep it was unpacked
    downloads: tuple[Download, ...] = ()
    download_size: str | None = None  # stated for a download so large that it must be asked for
    image_address: str | None = None  # with {} for each image's figshare id
    homepage: str | None = None
    credit: str | None = None
    licence: str | None = None
    expected_images: int | None = None


class LabelSettings(msgspec.Struct, frozen=True):
    classes: tuple[str | int, ...] | None = None
    class_map: dict[str | int, str | None] | None = None
    roles: dict[str | int, Role] | None = None
    orientation: Literal["shown", "stored"] = "shown"
    crops: bool = False
    mosaic_box: Annotated[float, msgspec.Meta(gt=0)] | None = None

    @property
    def class_names(self) -> list[str]:
        return [str(name) for name in self.classes or ()]


class GroupSettings(msgspec.Struct, frozen=True):
    """Whose each image is, and which lab to keep."""

    metadata: str | None = None
    sources: str | None = None
    pattern: str | None = None
    domain: str | None = None


class ResolutionSettings(msgspec.Struct, frozen=True):
    mpp: Microns | None = None
    image_mm2: float | None = None  # the area of every image, which gives the resolution where no file does
    tile_mpp: Microns | None = None
    hit_radius: Microns | None = None


class SplitSettings(msgspec.Struct, frozen=True):
    fold: int = 1
    split_file: str | None = None
    val_groups: tuple[str | int, ...] = ()
    test_groups: tuple[str | int, ...] = ()
    split_seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    val_share: Share = 0.15
    test_share: Share = 0.2


class _Location(msgspec.Struct):
    name: str
    format: str
    path: str | None = None
    parts: list[dict[str, Any]] = []


class _NoOptions(msgspec.Struct):
    pass


class DatasetSettings:
    """`options` are the keys of the format's own reader, typed by its `Options`. A joined dataset has `parts`."""

    def __init__(self, **keys: Any) -> None:
        location = msgspec.convert(keys, _Location)
        self.name, self.format, self.path = location.name, location.format, location.path
        self.release = msgspec.convert(keys, Release)
        self.labels = msgspec.convert(keys, LabelSettings)
        self.groups = msgspec.convert(keys, GroupSettings)
        self.resolution = msgspec.convert(keys, ResolutionSettings)
        self.splits = msgspec.convert(keys, SplitSettings)
        self.parts = [DatasetSettings(**part) for part in location.parts]
        options = _NoOptions if self.parts else getattr(self.reader, "Options", _NoOptions)
        self.options: Any = msgspec.convert(keys, options)
        for key in keys.keys() - self.as_stored().keys() - set(_TRAINING_KEYS):
            if keys[key] != _UNSET_OPTIONS.get(key, ...):
                raise ValueError(f"the format {self.format} has no key `{key}`")

    @classmethod
    def from_stored(cls, keys: dict[str, Any]) -> DatasetSettings:
        return cls(**keys)

    def as_stored(self) -> dict[str, Any]:
        parts = self.release, self.labels, self.groups, self.resolution, self.splits, self.options
        keys: dict[str, Any] = {"name": self.name, "format": self.format, "path": self.path}
        if self.parts:
            keys["parts"] = [part.as_stored() for part in self.parts]
        return keys | {key: value for part in parts for key, value in msgspec.to_builtins(part).items()}

    def replace(self, **keys: Any) -> DatasetSettings:
        return DatasetSettings(**self.as_stored() | msgspec.to_builtins(keys))

    def with_each_part(self, changed: Callable[[DatasetSettings], DatasetSettings]) -> DatasetSettings:
        """A plain dataset is its own only part."""
        return self.replace(parts=[changed(part).as_stored() for part in self.parts]) if self.parts else changed(self)

    @property
    def reader(self) -> ModuleType:
        formats = [module.name for module in pkgutil.iter_modules(readers.__path__)]
        if self.format not in formats:
            raise ValueError(f"the format {self.format!r} is not one of {', '.join(formats)}")
        return importlib.import_module(f"{readers.__name__}.{self.format}")

    @property
    def synthetic(self) -> bool:
        return not self.parts and hasattr(self.reader, "generate")


class DataRoot(msgspec.Struct, frozen=True, kw_only=True):
    """The keys that every command with a `dataset=` shares."""

    data_root: str = "data"
    download: bool | None = None  # null allows all but the very large ones
    fold: int = 1  # reaches the dataset's settings by interpolation

    def source(self, dataset: DatasetSettings) -> DataSource:
        return DataSource(dataset=dataset, data_root=self.data_root, download=self.download)


class DataSource(DataRoot, frozen=True, kw_only=True):
    dataset: DatasetSettings

    def absolute(self) -> DataSource:
        """These keys alone, with paths that also hold from another working folder."""
        dataset = _with_absolute_paths(self.dataset.with_each_part(_with_absolute_paths))
        return DataSource(dataset=dataset, data_root=str(Path(self.data_root).expanduser().absolute()))


def _with_absolute_paths(dataset: DatasetSettings) -> DatasetSettings:
    stored = dataset.as_stored()
    keys = ("path", "metadata", "sources", "split_file", "images")
    paths = {key: Path(stored[key]).expanduser() for key in keys if stored.get(key)}
    found = {key: str(path.absolute()) for key, path in paths.items() if path.exists()}
    return dataset if dataset.synthetic else dataset.replace(**found)
