"""The cytology paper's procedure, on real preparations: telling protocols apart, and warning before a model fails."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np

from bench.core.dataset import Sample
from bench.core.errors import UserError, say
from bench.core.files import typed
from bench.core.parallel import evenly, in_threads, thread_count
from bench.data.loading import load_dataset, read_dataset
from bench.data.settings import DatasetSettings
from bench.imaging.photo import Photo
from bench.imaging.stain import drifted
from bench.inference.loading import Loader
from bench.quality.judge import USUAL_BATCH, Judge, Verdict
from bench.quality.nuclei import Field, Scale, describe_nuclei, field_of
from bench.quality.reference import REFERENCE_FIELDS, Reference
from bench.quality.sampling import reference_of_samples
from bench.reproduce.papers import Paper, Reproduction
from bench.reproduce.quality_results import quality_document
from bench.runs.folder import RunFolder
from bench.training.settings import ModelSettings, TrainSettings
from bench.workflows.train import train

Described = Mapping[str, Sequence[tuple[Field, str | None]]]  # by protocol: each image's nuclei, and its patient


class _Protocol(msgspec.Struct, forbid_unknown_fields=True):
    dataset: DatasetSettings
    size: tuple[int, int] | None = None  # keeps the images of one of a dataset's sources
    other_lab: bool = False  # its labels can score the classifier


class _Options(msgspec.Struct, forbid_unknown_fields=True):
    protocols: dict[str, _Protocol]
    run: str | None
    seeds: int
    batches: int
    images: list[int]
    nuclei: list[int]
    drifts: dict[str, list[float]]
    notes: list[str]


def reproduce(paper: Paper, settings: ModelSettings, command: str) -> Reproduction:
    if not isinstance(settings, TrainSettings):
        raise UserError(f"paper={paper.name} needs a classifier, such as model=mobilenetv2.")
    options, samples, notes = typed(paper.options, _Options), {}, []
    for name, protocol in options.protocols.items():
        try:
            found = read_dataset(settings.source(protocol.dataset))
            samples[name] = [sample for sample in found.samples if protocol.size in (None, sample.size)], found.classes
        except UserError as error:
            notes.append(f"Left out: {error}")
    if len(samples) < 2:
        raise UserError(f"paper={paper.name} needs at least two of its datasets. {notes[0]}")
    say(f"Describing the nuclei of {', '.join(samples)}")
    chosen = {name: evenly(images, 2 * REFERENCE_FIELDS) for name, (images, _) in samples.items()}
    described = {name: list(in_threads(_described, images)) for name, images in chosen.items()}
    results: dict[str, Any] = _discrimination(described, options)

    dataset = load_dataset(settings, check_copies=True)
    if not options.run:
        train(settings.as_child(Path(settings.out) / "classifier"), dataset, command)
    run = RunFolder.of_finished(options.run or Path(settings.out) / "classifier")
    say("Drifting the stain and the focus of its test images")
    judge = Judge([reference_of_samples(dataset.name, dataset.split("train"), Scale())])
    watch = _Watch(run, judge, options.seeds * options.batches)
    test = evenly(dataset.split("test"), REFERENCE_FIELDS + 40)
    results["drifts"] = {
        kind: [{"strength": strength, **watch(test, dataset.classes, kind, strength)} for strength in strengths]
        for kind, strengths in options.drifts.items()
    }
    results["other_labs"] = {
        name: watch(chosen[name], samples[name][1]) for name in samples if options.protocols[name].other_lab
    }
    document = quality_document(paper.title, results, options.seeds)
    document.notes += [*options.notes, *notes]
    return Reproduction(document, results)


def _described(sample: Sample) -> tuple[Field, str | None]:
    return describe_nuclei(field_of(Photo(sample.image), Scale())), sample.group


def _discrimination(described: Described, options: _Options) -> dict[str, Any]:
    """For each seed, half of each protocol's images build its reference, and batches come from the other half."""
    outcomes: dict[str, list[tuple[bool, bool, bool]]] = {name: [] for name in described}
    errors: dict[str, dict[int, list[bool]]] = {
        key: {size: [] for size in getattr(options, key)} for key in ("images", "nuclei")
    }
    for seed in range(options.seeds):
        rng, references, held_out = np.random.default_rng(seed), {}, {}
        for name, images in described.items():
            first, second = np.array_split(rng.permutation(len(images)), 2)
            fields, groups = zip(*(images[at] for at in np.sort(first)), strict=True)
            references[name] = Reference.of(name, Scale(), fields, groups)
            held_out[name] = [images[at][0].values for at in second]
        judge = Judge(list(references.values()))
        for name, pool in held_out.items():
            without = Judge([reference for other, reference in references.items() if other != name])
            for _ in range(options.batches):
                drawn = [pool[at] for at in rng.permutation(len(pool))]
                batch = drawn[:USUAL_BATCH]
                verdict = judge(batch)
                outcomes[name].append((verdict.nearest == name, not verdict.accepted, not without(batch).accepted))
            for size, wrong in errors["images"].items():
                wrong.append(_is_wrong(judge(drawn[:size]), name))
            for size, wrong in errors["nuclei"].items():
                wrong.append(_is_wrong(judge(_thinned(batch, size, rng)), name))
    keys = ("right_protocol", "false_alarms", "rejected_when_left_out")
    outcomes["pooled"] = [outcome for batches in outcomes.values() for outcome in batches]
    protocols = {
        name: {"batches": len(batches), **dict(zip(keys, np.mean(batches, axis=0).tolist(), strict=True))}
        for name, batches in outcomes.items()
    }
    rates = {key: {str(size): float(np.mean(wrong)) for size, wrong in errors[key].items()} for key in errors}
    return {"protocols": protocols, "errors": rates}


def _is_wrong(verdict: Verdict, name: str) -> bool:
    return verdict.nearest != name or not verdict.accepted


def _thinned(batch: Sequence[np.ndarray], nuclei: int, rng: np.random.Generator) -> list[np.ndarray]:
    lengths = list(map(len, batch))
    kept = np.split(rng.permutation(sum(lengths)) < nuclei, np.cumsum(lengths)[:-1])
    return [field[keep] for field, keep in zip(batch, kept, strict=True)]


class _Watch:
    """A classifier's true accuracy and its confidence on some images, beside what the quality check says of them."""

    def __init__(self, run: RunFolder, judge: Judge, batches: int) -> None:
        self.pipeline = Loader(engine="auto", callers=thread_count()).load(run)
        self.judge, self.batches = judge, batches

    def __call__(
        self, samples: Sequence[Sample], classes: Sequence[str], kind: str = "stain", strength: float = 0
    ) -> dict[str, Any]:
        def examined(sample: Sample) -> tuple[bool, float, np.ndarray]:
            photo = Photo.of(_changed(Photo(sample.image).view(max(sample.size)), kind, strength))
            probabilities = np.asarray(self.pipeline.find(photo))
            right = self.pipeline.spec.classes[probabilities.argmax()] == classes[sample.label]
            return right, probabilities.max(), describe_nuclei(field_of(photo, Scale())).values

        right, confidence, nuclei = zip(*in_threads(examined, samples), strict=True)
        rng = np.random.default_rng(0)
        verdicts = [
            self.judge([nuclei[at] for at in rng.permutation(len(nuclei))[:USUAL_BATCH]]) for _ in range(self.batches)
        ]
        blamed = [batch.blamed[0].feature for batch in verdicts if batch.verdict == "outside"]
        return {
            "accuracy": float(np.mean(right)),
            "confidence": float(np.mean(confidence)),
            "quality": float(np.mean([batch.quality or 0 for batch in verdicts])),
            "alarms": float(np.mean([not batch.accepted for batch in verdicts])),
            "blamed": max(sorted(blamed), key=blamed.count, default=None),
        }


def _changed(pixels: np.ndarray, kind: str, strength: float) -> np.ndarray:
    if kind == "defocus":
        return cv2.GaussianBlur(pixels, (0, 0), strength) if strength else pixels
    gains = {"stain": (1, 1, 1), "fading": (-1, -1, -1), "hue": (1, 0, -1)}[kind]
    return drifted(pixels, np.exp(strength * np.array(gains))) if strength else pixels
