"""What a row runs on: a scratch folder, the settings of the run, and the table that it reports to."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.timing import Command, Figures, race

LINE = "{:<19} {:>5} {:>8} {:>8} {:>5}  {:<15} {:>7} {:>8} {:>6}  {}"
HEADING = LINE.format(
    "row", "GB", "seconds", "peak MiB", "read", "peer", "seconds", "peak MiB", "ratio", "targets"
)


def gigabytes_in(path: Path) -> float:
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e9


@dataclass(frozen=True)
class Track:
    row: str
    folder: Path
    runs: int
    scale: float
    disk: Path
    earlier: Path | None  # another build of packtool, to race in place of the peers
    memory_mib: int = 128
    stored_tensors: int = 0  # each adds 1 KiB to the memory budget

    @property
    def output(self) -> Path:
        """Where commands write. It is empty at the start of each run."""
        return self.folder / "output"

    def size(self, gigabytes: float) -> int:
        return round(gigabytes * self.scale * 1e9)

    def compare(
        self, pack: Path, ours: Command, peer: Command, at_most: float | None, peer_name: str | None = None
    ) -> bool:
        """Prints the row's line, and says whether its targets were met. `at_most` bounds the time ratio."""
        if self.earlier:
            peer, peer_name, at_most = [self.earlier, *ours[1:]], "earlier build", 1.05
        our, their = race([ours, peer], self.output, self.runs)
        targets = (
            {} if at_most is None else {f"ratio <= {at_most:.3g}": our.seconds <= at_most * their.seconds}
        )
        return self.report(pack, our, peer_name or Path(peer[0]).name, their, targets)

    def compare_growth(self, large: Path, small: Path, command: Callable[[Path], Command]) -> bool:
        """Time may grow a tenth faster than the size. Memory may differ by 1 MiB, for noise."""
        if self.earlier:
            return self.compare(large, command(large), [], None)
        our, their = race([command(large), command(small)], self.output, self.runs)
        at_most = 1.1 * gigabytes_in(large) / gigabytes_in(small)
        targets = {
            f"ratio <= {at_most:.3g}": our.seconds <= at_most * their.seconds,
            "same memory": our.peak_mib <= their.peak_mib + 1,
        }
        return self.report(large, our, "a tenth of it", their, targets)

    def report(self, pack: Path, our: Figures, peer: str, their: Figures, targets: dict[str, bool]) -> bool:
        budget = self.memory_mib + self.stored_tensors // 1024
        targets = targets | {f"peak < {budget}": our.peak_mib < budget}
        print(
            LINE.format(
                self.row,
                f"{gigabytes_in(pack):.2f}",
                f"{our.seconds:.3f}",
                f"{our.peak_mib:.1f}",
                f"{our.bytes_read / 1e9 / gigabytes_in(pack):.2f}",
                peer,
                f"{their.seconds:.3f}",
                f"{their.peak_mib:.1f}",
                f"{our.seconds / their.seconds:.3g}",
                ", ".join(f"{target} {'met' if met else 'MISSED'}" for target, met in targets.items()),
            ),
            flush=True,
        )
        return all(targets.values())
