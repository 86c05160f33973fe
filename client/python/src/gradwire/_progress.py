"""Who hears of training's progress: nobody, the caller's function, or a bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gradwire._results import Progress

Watcher = Callable[[Progress], object]

_QUIET_SECONDS = 1.0


@contextmanager
def watch(progress: bool | Watcher | None, graph: str) -> Iterator[Watcher | None]:
    """Gives what to call with each report, or None if reports are not wanted."""
    if callable(progress):
        yield progress
    elif progress or (progress is None and sys.stderr is not None and sys.stderr.isatty()):
        with _bar(graph, delay=0 if progress else _QUIET_SECONDS) as update:
            yield update
    else:
        yield None


@contextmanager
def _bar(graph: str, delay: float) -> Iterator[Watcher]:
    from tqdm import tqdm  # Most programs never show a bar, and it is slow to import.

    shown: dict[str, float] = {}
    with tqdm(desc=f"Training {graph}", unit="step", delay=delay, dynamic_ncols=True) as bar:

        def update(report: Progress) -> None:
            bar.total = report.total_steps
            shown.update(epoch=report.epoch + 1, loss=report.loss)
            if report.validation_loss is not None:
                shown["validation_loss"] = report.validation_loss
            if report.validation_accuracy is not None:
                shown["accuracy"] = report.validation_accuracy
            bar.set_postfix(shown, refresh=False)
            bar.update(report.steps - bar.n)

        yield update
