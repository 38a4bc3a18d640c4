"""From settings to a dataset: read it, name its patients, and split it."""

from dataclasses import replace
from pathlib import Path

from bench.core.dataset import Dataset, Finding, Sample
from bench.core.errors import UserError, counted, some
from bench.core.roles import roles_by_class
from bench.data import splits
from bench.data.class_map import check_names, map_labels
from bench.data.collector import describe
from bench.data.copies import Signatures, with_leaks_marked
from bench.data.crops import cell_crops
from bench.data.foreign import ANY_TABLE, formats_in
from bench.data.joining import join_parts, part_of, put_back, without_shared_test_images
from bench.data.layout import (
    IMAGE_SUFFIXES,
    OTHER_PICTURE_SUFFIXES,
    SLIDE_SUFFIXES,
    Layout,
    ListedImages,
    ListedLayout,
    walk,
)
from bench.data.locating import locate
from bench.data.metadata import from_pattern, from_table, with_sources
from bench.data.mosaics import mosaics_of
from bench.data.resolution import with_resolutions
from bench.data.reviewed import REVIEWED, with_reviews
from bench.data.settings import DatasetSettings, DataSource, LabelSettings


def load_dataset(source: DataSource, check_copies: bool = False) -> Dataset:
    """With training, validation and test splits. Images are decoded only to look for copies."""
    return split_dataset(read_dataset(source), source.dataset, check_copies)


def read_dataset(source: DataSource, listed: ListedImages | None = None, kind: type[Layout] = Layout) -> Dataset:
    """With only the splits that its files give. Where its images are `listed`, it needs only the labels."""
    dataset = _read_parts(source, listed, kind) if source.dataset.parts else _read_one(source, listed, kind)
    # One order for all readers and splits: it breaks ties between equal scores, and pairs images in comparisons.
    return dataset.with_samples(sorted(dataset.samples, key=lambda sample: sample.id))


def _read_parts(source: DataSource, listed: ListedImages | None, kind: type[Layout]) -> Dataset:
    """Classes are renamed before they are joined, since that decides which of them each part labels."""
    settings, labels = source.dataset, source.dataset.labels
    parts = [read_dataset(source.source(part), listed and listed.of_part(part.name), kind) for part in settings.parts]
    check_names("class_map", labels.class_map or {}, (name for part in parts for name in part.classes))
    for at, part in enumerate(parts):
        part = map_labels(part, labels.class_map) if labels.class_map else part
        part = cell_crops(part) if labels.crops and part.task == "detection" else part
        parts[at] = replace(part, name=settings.parts[at].name)
    dataset = _with_groups(join_parts(settings.name, parts), Path(), settings)
    return _with_classes_settled(dataset, LabelSettings(roles=labels.roles))


def _read_one(source: DataSource, listed: ListedImages | None, kind: type[Layout]) -> Dataset:
    settings, labels_only = source.dataset, listed is not None
    path = locate(source, labels_only)
    root = path if path.is_dir() else path.parent
    if root.name == "labels" and (root.parent / REVIEWED).exists():  # of `predict`, whose photos lie beside them
        path, root = path if path.is_file() else root.parent, root.parent
    elif path.suffix == ".json" and root.name.lower() == "annotations":  # the images are in a folder beside it
        root = root.parent
    is_shown = settings.labels.orientation == "shown"
    layout = ListedLayout(root, is_shown, listed) if listed else kind(root, is_shown)
    dataset = replace(_read(path, layout, settings), synthetic=settings.synthetic)
    if settings.release.expected_images is None:
        dataset = dataset if labels_only else _with_unused_pictures(dataset, path, layout)
    elif settings.release.expected_images != len(dataset.samples):
        has, expected = counted(len(dataset.samples), "image"), settings.release.expected_images
        dataset = dataset.noting(f"This copy has {has}; the release has {expected:,}.")
    if (root / REVIEWED).exists():
        dataset = with_reviews(dataset, root)
    dataset = with_resolutions(dataset, layout, settings.resolution)
    return _with_classes_settled(_with_groups(dataset, root, settings), settings.labels)


def split_dataset(dataset: Dataset, settings: DatasetSettings, check_copies: bool = False) -> Dataset:
    if settings.splits.split_file:
        file, fold = Path(settings.splits.split_file).expanduser(), settings.splits.fold
        folds = splits.load_splits(file)
        if not 1 <= fold <= len(folds):
            raise UserError(f"fold={fold}: {file} holds {counted(len(folds), 'fold')}.")
        dataset = splits.apply_split(dataset, folds[fold - 1], file)
    elif settings.parts:
        return _split_by_part(dataset, settings)
    if settings.release.download_size:
        _require_images(dataset, settings.release.download_size)
    complete = splits.is_complete(dataset)
    copies = Signatures(dataset.samples).copies() if check_copies or not complete else []
    if not complete:
        dataset = splits.complete_splits(dataset, settings.splits, [copy.ids for copy in copies])
    return with_leaks_marked(dataset.noting(*splits.grouping_notes(dataset)), copies)


def _split_by_part(dataset: Dataset, settings: DatasetSettings) -> Dataset:
    dataset = put_back(dataset, [split_dataset(own, part) for own, part in _parts_of(dataset, settings)])
    copies = Signatures(dataset.samples).copies()
    dataset = without_shared_test_images(dataset, copies)
    kept = {sample.image_id for sample in dataset.samples}
    return with_leaks_marked(dataset, [copy for copy in copies if kept.issuperset(copy.ids)])


def _parts_of(dataset: Dataset, settings: DatasetSettings) -> list[tuple[Dataset, DatasetSettings]]:
    return [(own, part) for part in settings.parts if (own := part_of(dataset, part.name)).samples]


def only_tested(dataset: Dataset, settings: DatasetSettings, whole: bool) -> Dataset:
    """All images as the test split, or those that training would test on. A given one needs no other to be made."""
    if settings.parts and not settings.splits.split_file:
        return put_back(dataset, [only_tested(own, part, whole) for own, part in _parts_of(dataset, settings)])
    given = [] if settings.splits.split_file else dataset.split("test") or dataset.split("val")
    samples = dataset.samples if whole else given or split_dataset(dataset, settings).split("test")
    return dataset.with_samples(replace(sample, split="test", leaked=False) for sample in samples)


def _read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    try:
        return settings.reader.read(path, layout, settings)
    except UserError as error:
        found = [] if settings.release.folders else formats_in(path)
        if path.is_dir() and ANY_TABLE in found:  # a table beside the labels is no sign of a format
            found.remove(ANY_TABLE)
        if not found or settings.format == "auto" or any(settings.format in kind.readers for kind in found):
            raise
        raise UserError(
            f"{path}: holds {found[0].description}, which dataset={settings.format} doesn't read. {found[0].advice}"
        ) from error


def _with_unused_pictures(dataset: Dataset, path: Path, layout: Layout) -> Dataset:
    """In the folder that was given; or, where a file was given, beside the images that it names."""
    folders = {path} if path.is_dir() else {sample.image.path.parent for sample in dataset.samples}
    folders = {folder for folder in folders if folders.isdisjoint(folder.parents)}
    pictures = IMAGE_SUFFIXES | OTHER_PICTURE_SUFFIXES | SLIDE_SUFFIXES
    named = {layout.id_of(sample.image.path) for sample in dataset.samples} | {found.id for found in dataset.findings}
    files = (layout.id_of(file) for folder in sorted(folders) for file in walk(folder, pictures))
    unused = [Finding("unused", name) for name in files if name not in named]
    return replace(dataset, findings=(*dataset.findings, *unused)).noting(*describe(unused))


def _with_groups(dataset: Dataset, root: Path, settings: DatasetSettings) -> Dataset:
    samples, groups = list(dataset.samples), settings.groups

    def table_at(typed: str) -> Path:
        table = Path(typed).expanduser()
        return root / table if settings.synthetic or not table.exists() else table

    if groups.sources and settings.release.folders and not table_at(groups.sources).exists():
        dataset = dataset.noting(f"This copy lacks {groups.sources}, which names each image's source.")
    elif groups.sources:
        samples = with_sources(samples, table_at(groups.sources))
    if groups.pattern:
        samples = from_pattern(samples, groups.pattern)
    if groups.metadata:
        samples, notes = from_table(samples, table_at(groups.metadata))
        dataset = dataset.noting(*notes)
    if settings.splits.val_groups or settings.splits.test_groups:
        samples = splits.by_named_groups(samples, settings.splits)
    return dataset.with_samples(_of_domain(samples, groups.domain, dataset.name) if groups.domain else samples)


def _of_domain(samples: list[Sample], domain: str, name: str) -> list[Sample]:
    if kept := [sample for sample in samples if sample.domain == domain]:
        return kept
    domains = sorted({sample.domain for sample in samples if sample.domain})
    raise UserError(f"dataset.domain={domain}: the domains of {name} are {domains}.")


def _with_classes_settled(dataset: Dataset, labels: LabelSettings) -> Dataset:
    """A role may be stated under a class's name before or after `class_map`."""
    stated, read_classes = labels.roles or {}, dataset.classes
    dataset = replace(dataset, roles=dataset.roles | roles_by_class(read_classes, stated))
    if labels.class_map:
        check_names("class_map", labels.class_map, read_classes)
        dataset = map_labels(dataset, labels.class_map)
    if not labels.classes:  # else they may have been given new names
        check_names("dataset.roles", stated, (*read_classes, *dataset.classes))
    dataset = replace(dataset, roles=dataset.roles | roles_by_class(dataset.classes, stated))
    dataset = mosaics_of(dataset, labels.mosaic_box) if labels.mosaic_box else dataset
    return cell_crops(dataset) if labels.crops else dataset


def _require_images(dataset: Dataset, download_size: str) -> None:
    paths = {sample.id: sample.image.path for sample in dataset.samples}
    if missing := [name for name, path in paths.items() if not path.exists() or not path.stat().st_size]:
        raise UserError(
            f"{dataset.name} lacks {counted(len(missing), 'image')}: {some(missing)}. Add them, or fetch its "
            f"{download_size} with download=true."
        )
