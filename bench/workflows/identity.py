"""What a command must share with an earlier one in order to go on in its folder."""

from pathlib import Path
from typing import Any

from bench.core.dataset import Dataset
from bench.core.files import digest_of, file_digest
from bench.runs.results_folder import input_key
from bench.training.settings import ModelSettings


def training_identity(settings: ModelSettings, dataset: Dataset) -> dict[str, Any]:
    data = {"classes": dataset.classes, "roles": dataset.roles, "fingerprint": dataset.fingerprints()}
    identity = settings.recipe() | {"data": data | {"images": images_digest(dataset)}}
    if isinstance(settings.first.pretrained, str):
        path, parent = Path(settings.first.pretrained).expanduser(), settings.first.parent_run()
        identity["pretrained"] = path.name
        if parent or path.is_file():
            identity["pretrained weights"] = parent.digest() if parent else file_digest(path)
    return identity


def images_digest(dataset: Dataset) -> str:
    paths = {sample.image_id: sample.image.path for sample in dataset.samples}
    return digest_of([input_key(path, name) for name, path in paths.items()])
