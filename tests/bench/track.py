"""What a row runs on: a scratch folder, the settings of the run, and the table that it reports to."""

from dataclasses import dataclass
from pathlib import Path

from bench.timing import Command, race

MEMORY_TARGET_MIB = 128
LINE = "{:<19} {:>5} {:>8} {:>8}  {:<15} {:>7} {:>8} {:>6}  {}"
HEADING = LINE.format("row", "GB", "seconds", "peak MiB", "peer", "seconds", "peak MiB", "ratio", "targets")


def gigabytes_in(path: Path) -> float:
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e9


@dataclass(frozen=True)
class Track:
    row: str
    folder: Path
    runs: int
    scale: float

    @property
    def output(self) -> Path:
        """Where commands write. It is empty at the start of each run."""
        return self.folder / "output"

    def size(self, gigabytes: float) -> int:
        return round(gigabytes * self.scale * 1e9)

    def compare(self, pack: Path, ours: Command, peer: Command, at_most: float | None) -> bool:
        """Prints the row's line, and says whether its targets were met. `at_most` bounds the time ratio."""
        our, their = race([ours, peer], self.output, self.runs)
        ratio = our.seconds / their.seconds
        targets = {} if at_most is None else {f"ratio <= {at_most:.3g}": ratio <= at_most}
        targets[f"peak < {MEMORY_TARGET_MIB}"] = our.peak_mib < MEMORY_TARGET_MIB
        print(
            LINE.format(
                self.row,
                f"{gigabytes_in(pack):.2f}",
                f"{our.seconds:.3f}",
                f"{our.peak_mib:.1f}",
                Path(peer[0]).name,
                f"{their.seconds:.3f}",
                f"{their.peak_mib:.1f}",
                f"{ratio:.2f}",
                ", ".join(f"{target} {'met' if met else 'MISSED'}" for target, met in targets.items()),
            ),
            flush=True,
        )
        return all(targets.values())
