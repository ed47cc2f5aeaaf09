"""What a reproduction returns."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sr_agents.tables import write_csv
from sr_envs.archive import PathLike, replacing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Finding(NamedTuple):
    """One of our results beside what it should be.

    `source` is "published", or "computed" for a figure worked out from the paper's description.
    `agrees` is None for a result that is only shown.
    """

    result: str
    ours: Any
    expected: Any
    source: str
    agrees: bool | None


@dataclass(frozen=True)
class Report:
    """A paper's findings, and a figure of ours beside them."""

    findings: list[Finding]
    figure: Figure

    @property
    def agrees(self) -> bool:
        """Whether every finding that can be compared agrees."""
        return all(finding.agrees for finding in self.findings if finding.agrees is not None)

    @property
    def table(self) -> pd.DataFrame:
        """The findings, one a row."""
        import pandas as pd

        return pd.DataFrame(self.findings)

    def write(self, folder: PathLike, name: str) -> None:
        """Write `name`.csv and `name`.png."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        write_csv(self.table, Path(folder, f"{name}.csv"))
        with replacing(Path(folder, f"{name}.png")) as file:
            self.figure.savefig(file, dpi=130)

    def __str__(self) -> str:
        verdicts = {True: "yes", False: "NO", None: ""}
        table = self.table.assign(agrees=[verdicts[finding.agrees] for finding in self.findings])
        return table.map(lambda x: f"{x:.4g}" if isinstance(x, float) else x).to_string(index=False)


def near(result: str, ours: float, expected: float, tolerance: float) -> Finding:
    """Compare with a computed figure."""
    return Finding(
        result, float(ours), expected, "computed", bool(abs(ours - expected) <= tolerance)
    )


def holds(claim: str, ours: str, is_true: Any) -> Finding:
    """Check a published claim; `ours` gives the figures behind the verdict."""
    return Finding(claim, ours, "yes", "published", bool(is_true))


def means(table: pd.DataFrame, *keys: str) -> pd.Series:
    """Return the mean value for each combination of the columns `keys`."""
    return table.groupby(list(keys), sort=False)["value"].mean()
