"""The public functions. Their keys are the commands' own; nested ones are dicts, as in `trainer={"max_epochs": 2}`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bench.api import jobs
from bench.api.process import borrowed_process
from bench.api.result import Result
from bench.core.errors import UserError

if TYPE_CHECKING:
    from bench.clinical.counter import CellCounter
    from bench.config.invocation import Invocation

PathLike = str | os.PathLike[str]


def train(**keys: Any) -> Result:
    """Train a model, test it, and write its report.

    Args:
        **keys: Any key of the training command, such as `dataset`, `model`, `experiment`, `seed` and `out`. A dict
            for a group chooses by its `name` or `format`, as in `dataset={"format": "yolo", "path": "smears"}`.
            `config_dir` adds a folder of your own YAML files.

    Returns:
        The finished run. One that is already in `out` is resumed, or returned as it is.

    Raises:
        UserError: If a key, a label or an image is at fault, or `out` holds something else.

    Example:
        >>> run = bench.train(dataset="bccd", experiment="quick", trainer={"max_epochs": 2})
        >>> run.metrics["test"]["map50"]
    """
    return _call("train", jobs.train, keys)


def test(run: PathLike, **keys: Any) -> Result:
    """Score a finished run on other labelled images, at its own threshold.

    Args:
        run: A run's folder, or the result that made it.
        **keys: `dataset`, which is required, and any of `split`, `class_map`, `trust`, `data_root` and `out`.

    Returns:
        The scores, in a folder that `compare` and `submit` take.

    Raises:
        UserError: If the run doesn't fit the dataset, or has learnt from all of it.

    Example:
        >>> bench.test(run, dataset="txl_pbc").metrics["test"]["map50"]
    """
    return _call("test", jobs.test, {"run": run, **keys})


test.__test__ = False  # type: ignore[attr-defined]  # for pytest, where a user's tests import it


def score(
    predictions: Any,
    truth: Any = None,
    groups: Any = None,
    *,
    domains: Any = None,
    classes: Sequence[Any] | None = None,
    **keys: Any,
) -> Result:
    """Score any model's predictions, with intervals that resample whole patients. It doesn't import torch.

    Args:
        predictions: For each image, a row of class probabilities, the probability of the second of two classes, a
            class, or a dict of `boxes` (x1, y1, x2, y2), `scores` and `labels`. Or a file, as the command takes it.
        truth: For each image, its class, or a dict of `boxes` and `labels`. Or a COCO file; or None, with `dataset=`.
        groups: Each image's patient, case or slide.
        domains: Each image's lab or scanner, to be scored apart.
        classes: The name of each column. By default, numbers count from 0 and names are in sorted order.
        **keys: For arrays, `threshold`, `protocol` and `out`. For files, any key of the command.

    Returns:
        The scores, under `metrics["test"]`. Arrays are stored only if `out` is given.

    Raises:
        UserError: If the predictions and the labels don't fit each other.

    Example:
        >>> result = bench.score(predictions=probabilities, truth=labels, groups=patients)
        >>> result.metrics["test"]["intervals"]["accuracy"]
    """
    if isinstance(predictions, str | os.PathLike):
        if not (groups is None and domains is None and classes is None):
            raise UserError("groups, domains and classes are for arrays. For files, give them with dataset=.")
        return _call("score", jobs.score, {"predictions": predictions, "truth": truth, **keys})
    if truth is None or isinstance(truth, str | os.PathLike):
        raise UserError("With predictions as an array, truth must be one too: a label for each image.")
    from bench.api.arrays import from_arrays

    return jobs.score_arrays(*from_arrays(predictions, truth, groups, domains, classes), keys)


def compare(runs: Iterable[PathLike] | PathLike, **keys: Any) -> Result:
    """Compare runs or board entries on the same test images, by paired differences.

    Args:
        runs: Runs, results, sweep folders or board entries. The first is the reference.
        **keys: `data_root`, `protocol` and `out`.

    Returns:
        The comparison. `metrics["rows"]` has a dict for each model and metric, ready for `pandas.DataFrame`.

    Raises:
        UserError: If they were tested on different images.

    Example:
        >>> bench.compare([baseline, mine])
    """
    return _call("compare", jobs.compare, {"runs": _listed(runs), **keys})


def combine(runs: Iterable[PathLike] | PathLike | None = None, **keys: Any) -> Result:
    """Join finished runs into an ensemble, or a detector and a classifier into two stages.

    Args:
        runs: An ensemble's members, which need one task and the same classes.
        **keys: `detector` and `classifier` in place of `runs`; also `leukocyte_class`, `margin`, `trust` and `out`.

    Returns:
        A run like any other. It is scored where its members share held-out images.

    Raises:
        UserError: If the runs don't fit together.

    Example:
        >>> bench.combine([bench.train(dataset="bccd", seed=seed) for seed in range(3)])
    """
    return _call("combine", jobs.combine, {"runs": None if runs is None else _listed(runs), **keys})


def adapt(run: PathLike, **keys: Any) -> Result:
    """Fit a finished run of any kind to a few labels from your own lab.

    Args:
        run: A run's folder, the result that made it, or a ready model such as `zoo:blood`. It stays as it is.
        **keys: `dataset`, which is required, and any of `folds`, `metric`, `seed`, `trust` and `out`.

    Returns:
        A run like any other, but with no test score. `metrics["val"]` is its cross-validation, and
        `metrics["adaptation"]` has the scores before, and whether the model was changed.

    Raises:
        UserError: If nobody has confirmed any label, or the labels have a class that the run lacks.

    Example:
        >>> ours = bench.adapt("zoo:blood", dataset="counts/corrections")
        >>> bench.load(ours).predict("photos/")
    """
    return _call("adapt", jobs.adapt, {"run": run, **keys})


def audit(**keys: Any) -> Result:
    """Check a dataset for unreadable images, faulty labels, and copies or patients that cross its splits.

    Args:
        **keys: `dataset`, and `against` for another dataset that it may share images with; `data_root` and `out`.

    Returns:
        The findings. `metrics` holds the contents of `audit.json`.

    Raises:
        UserError: If the dataset cannot be read at all.

    Example:
        >>> bench.audit(dataset="txl_pbc", against="bccd").metrics["reused"]
    """
    return _call("audit", jobs.audit, keys)


def load(
    run: PathLike,
    classifier: PathLike | None = None,
    *,
    threshold: float | None = None,
    mpp: float | None = None,
    roles: Mapping[str, str] | None = None,
    plasma_class: str | None = None,
    leukocyte_class: str | None = None,
    margin: float | None = None,
    qc: bool = True,
    engine: str = "auto",
    precision: str | int = "auto",
    trust: bool = False,
    threads: int | None = None,
) -> CellCounter:
    """Load a finished run of any kind, to find and count cells in photos. It downloads nothing.

    Args:
        run: A run's folder, or the result that made it.
        classifier: A classifier's run, which names the white cells that `run` finds.
        threshold: The confidence from which boxes count; by default the run's own, from validation.
        mpp: The photos' µm per pixel, for a run that works on tiles.
        roles: What classes mean to a count, as in `{"RBC": "red_cell"}`; by default as the run has stored.
        plasma_class: Short for giving this class the role `plasma_cell`.
        leukocyte_class: The detector's class that `classifier` names, where its role doesn't show it.
        margin: Around each cell that is cut out for `classifier`; by default as its training images had it.
        qc: Whether to check the photos against the run's training images.
        engine: `openvino`, `torch`, or `auto`, which takes OpenVINO where the model exports.
        precision: 32, `bf16`, or `auto`, which takes bfloat16 where the CPU has it and the run's validation allows it.
        trust: Whether a model class from outside the zoo may be imported, and so run.
        threads: Photos in work at a time; by default one for each core, up to eight.

    Returns:
        An object whose `predict` takes files, folders, bytes or arrays.

    Raises:
        UserError: If the run cannot be loaded.

    Example:
        >>> results = bench.load("runs/marrow").predict("patients/")
        >>> results.patients["P1"].marrow.share
    """
    from bench.clinical.loading import CounterSettings
    from bench.core.files import typed

    keys = {
        "run": os.fspath(run),
        "classifier": os.fspath(classifier) if classifier else None,
        "threshold": None if threshold is None else float(threshold),
        "mpp": None if mpp is None else float(mpp),
        "roles": roles and dict(roles),
        "plasma_class": plasma_class,
        "leukocyte_class": leukocyte_class,
        "margin": None if margin is None else float(margin),
        "qc": qc,
        "engine": engine,
        "precision": precision,
        "trust": trust,
    }
    with borrowed_process():
        return typed(keys, CounterSettings).load(threads=threads)


def _listed(runs: Iterable[PathLike] | PathLike) -> list[PathLike]:
    return [runs] if isinstance(runs, str | os.PathLike) else list(runs)


def _call(command: str, job: Callable[[Invocation], Result], keys: Mapping[str, Any]) -> Result:
    from bench.config.keys import invocation_of
    from bench.config.messages import explained

    invocation = invocation_of(command, keys)
    with borrowed_process(), explained(command, invocation.overrides, invocation.config_dir):
        return job(invocation)
