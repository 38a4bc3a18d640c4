"""What a run needs beyond its weights in order to be used: its graph, and its quality reference."""

from contextlib import suppress

from bench.core.dataset import Dataset
from bench.core.errors import UserError, first_line
from bench.core.model import ModelSpec
from bench.core.predictions import Predictions
from bench.imaging.photo import Photo
from bench.quality.reference import TooFewNucleiError
from bench.quality.sampling import reference_of_run, scale_of
from bench.runs.folder import RunFolder
from zoo.registry import family_class


def make_deployable(run: RunFolder, spec: ModelSpec, dataset: Dataset, validated: Predictions) -> list[str]:
    """Returns notes on what could not be made; neither is worth failing a finished training for."""
    notes, samples = [], dataset.split("train")
    try:
        if spec.kind == "own_scale":  # a photo's nuclei may have any size
            notes.append("A detector that finds its own scale has no quality reference; a classifier after it has.")
        else:
            reference_of_run(dataset.name, samples, scale_of(spec.preprocessing)).save(run.reference)
    except TooFewNucleiError:
        notes.append("Too few nuclei were found for a quality reference, so `predict` cannot check its input.")
    if family_class(spec.family, trust=True).exportable:
        image = samples[0].image
        try:
            from bench.inference.export import export
            from bench.workflows.precision_trial import try_bf16

            export(run, spec, True, run.graph, Photo(image).crops([image.extent], spec.preprocessing.image_size))
        except OSError:
            raise  # a full disk is the user's to mend
        except Exception as error:
            notes.append(f"No model.onnx, so `predict` will use torch. {first_line(error)}")
        else:
            with suppress(RuntimeError, UserError):  # a graph that fails in bfloat16 stays in 32 bits
                try_bf16(run, spec, dataset.validation(), validated)
    return notes
