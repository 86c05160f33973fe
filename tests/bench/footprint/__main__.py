"""Measures the Footprint targets, and how the time of the other calls grows with their work.

--rows chooses among idle, served, training, new_shape, storage, derivatives and readers.
"""

import os

from ..report import print_table
from ..turns import GROWTH_COLUMNS, SCALES, growth_cells, parse_arguments
from . import interfaces, memory


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    settings, wanted = parse_arguments("footprint", __doc__)

    parts = memory.idle, memory.served, memory.training, memory.new_shape
    if lines := [line for part in parts if wanted(part.__name__) for line in part(settings)]:
        print(f"\n## Footprint\n\nThreads: {settings.threads}.")
        print_table([["Measure", "Gradwire", "Peer", "At most", "Target"], *lines])

    lines = []
    for part in interfaces.storage, interfaces.derivatives, interfaces.readers:
        if wanted(part.__name__):
            sizes = [list(part(scale, settings)) for scale in SCALES]
            for (title, peer, small), (_, _, large) in zip(*sizes, strict=True):
                lines.append([title, peer, *growth_cells(small, large)])
    if lines:
        print("\n## Other calls, through gRPC, at a size and at ten times that size")
        print_table([["Work", "Beside", *GROWTH_COLUMNS], *lines])
        print("Put syncs to disk. The CLI's times are less those for one row.")


if __name__ == "__main__":
    main()
