"""The main job: train, test and report."""

from pathlib import Path

from bench.cli.launch import Config, launch, settings_of


def main(arguments: list[str]) -> None:
    launch("train", arguments, _job)


def _job(config: Config, command: str) -> None:
    from bench.cli.terminal import show_scores
    from bench.data.loading import read_dataset, split_dataset
    from bench.training.settings import TrainSettings

    settings = settings_of(config, TrainSettings)
    dataset = read_dataset(settings)

    # Bad settings and labels have been reported by now; torch takes seconds to import.
    from bench.training.cross_validation import cross_validate
    from bench.training.preparation import check_task
    from bench.training.train import train

    check_task(settings, dataset.task)
    try:
        if settings.cv:
            metrics = cross_validate(settings, dataset, command)
        else:
            metrics = train(settings, split_dataset(dataset, settings.dataset, check_copies=True), command)
    except KeyboardInterrupt as stop:
        raise KeyboardInterrupt(f"To resume, run the same command with out={settings.out}") from stop
    show_scores(metrics, settings.model["name"], f"Report: {Path(settings.out) / 'report.html'}")
