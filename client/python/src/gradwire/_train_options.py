"""The options that `train` and `train_online` share."""

from collections.abc import Iterable
from dataclasses import dataclass

from typing_extensions import Required, TypedDict

from gradwire import _optimizers
from gradwire import _proto as pb
from gradwire._error import invalid_argument
from gradwire._losses import Loss
from gradwire._optimizers import Optimizer, Schedule
from gradwire._requests import Names, to_names


@dataclass(frozen=True)
class EarlyStopping:
    """Ends a run once the validation loss stops falling, and publishes its best epoch."""

    patience: int
    """It ends after so many epochs in a row that were no better than the best."""
    min_delta: float = 0.0
    """How much lower a loss must be to count as better."""


class TrainOptions(TypedDict, total=False):
    loss: Required[Loss]
    """A loss, or the name of a tensor of one element that the graph computes."""
    optimizer: Optimizer | None
    """By default `Adam()`."""
    schedule: Schedule | None
    """By default the learning rate is constant."""
    epochs: int
    """By default 1."""
    batch_size: int | None
    """By default all the rows are one batch."""
    accumulate: int
    """The batches whose gradients make one step; by default 1."""
    shuffle: bool
    """By default True."""
    seed: int
    clip_value: float | None
    """Cuts each element of each gradient to this size."""
    clip_norm: float | None
    """Then scales the gradients down together to at most this Euclidean norm."""
    trainable: Names | None
    """Names or patterns of the weights to update; by default those that `describe` marks."""
    frozen: Names | None
    """Names or patterns of weights to leave out of those."""
    ties: Iterable[tuple[str, str]] | None
    """Pairs that train as one weight: the second equals the first, or its transpose."""
    inference_mode: bool
    """Runs Dropout and BatchNormalization as `evaluate` does."""


def to_config(options: TrainOptions, early_stopping: EarlyStopping | None = None) -> pb.TrainConfig:
    if unknown := options.keys() - TrainOptions.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    if "loss" not in options:
        raise TypeError("missing the keyword argument 'loss'")
    loss, schedule, seed = options["loss"], options.get("schedule"), options.get("seed", 0)
    trainable = to_names(options.get("trainable"))
    if trainable == ():
        raise invalid_argument("trainable names no weight; pass None for the default ones")
    if not 0 <= seed < 2**64:
        raise invalid_argument(f"seed must be from 0 to 2**64 - 1, not {seed}")
    return pb.TrainConfig(
        loss=pb.Loss(tensor=loss) if isinstance(loss, str) else loss.to_proto(),
        optimizer=_optimizers.to_proto(
            options.get("optimizer"), options.get("clip_norm"), options.get("clip_value")
        ),
        schedule=schedule.to_proto() if schedule else None,
        epochs=options.get("epochs", 1),
        batch_size=options.get("batch_size"),
        accumulate=options.get("accumulate"),
        shuffle=options.get("shuffle"),
        seed=seed,
        trainable=trainable,
        frozen=to_names(options.get("frozen")),
        ties=[pb.Tie(leader=a, follower=b) for a, b in options.get("ties") or ()],
        inference_mode=options.get("inference_mode", False),
        early_stopping=vars(early_stopping) if early_stopping else None,
    )
