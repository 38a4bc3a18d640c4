"""Where a dataset is, once it has been downloaded or generated if need be."""

from pathlib import Path

from bench.core.errors import UserError
from bench.data.download import download, download_images, how_to_get, unpacked
from bench.data.layout import fold_name, walk
from bench.data.settings import DatasetSettings, DataSource

_LABELS_FOLDER = ".labels"  # under the data root; apart, so that labels alone are never taken for the whole set


def locate(source: DataSource, labels_only: bool = False) -> Path:
    """The dataset's file or top folder."""
    settings = source.dataset
    if settings.synthetic:
        return settings.reader.generate(settings)
    if settings.path:
        path = _given_path(settings.path, source.data_root)
        return _top_folder(unpacked(path) if path.suffix.lower() == ".zip" else path, settings)
    if not settings.release.folders:
        raise UserError(f"dataset={settings.name} needs dataset.path=<your folder>.")
    found = _top_folder(_under_data_root(source, labels_only), settings)
    if source.download and settings.release.image_address and not labels_only:
        download_images(settings.reader.image_addresses(found, settings), found)
    return found


def _given_path(text: str, data_root: str) -> Path:
    given = Path(text).expanduser()
    for path in (given, Path(data_root).expanduser() / given):
        if path.exists():
            return path
    raise UserError(f"dataset.path={text}: there is no such file or folder.")


def _under_data_root(source: DataSource, labels_only: bool) -> Path:
    settings, release, root = source.dataset, source.dataset.release, Path(source.data_root).expanduser()
    target, files = root / release.folders[0], list(release.downloads)
    present = [path for name in release.folders for path in sorted(root.glob(name))]
    if labels_only and release.marker in [file.save_as for file in files]:
        target, files = root / _LABELS_FOLDER / release.folders[0], [file for file in files if file.save_as]
        present.append(target)
    if found := next((path for path in present if any(path.glob("[!.]*"))), None):
        return found
    advice = how_to_get(settings, root / release.folders[0])
    if source.download is None and release.download_size:
        raise UserError(
            f"{settings.name} is not in {root}. To fetch its {release.download_size}, add download=true. Or: {advice}"
        )
    if source.download is False or not files:
        raise UserError(f"{settings.name} is not in {root}. {advice}")
    download(settings, files, target)
    return target


def _top_folder(path: Path, settings: DatasetSettings) -> Path:
    if not settings.release.marker or path.is_file():
        return path
    marker = Path(settings.release.marker)
    found = [file for file in walk(path, {marker.suffix}) if fold_name(file.name) == fold_name(marker.name)]
    if not found:
        raise UserError(f"{path}: holds no {marker}, so it is not a whole copy. {how_to_get(settings, path)}")
    return min(found, key=lambda file: len(file.parts)).parents[len(marker.parts) - 1]
