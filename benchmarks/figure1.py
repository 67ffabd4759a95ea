"""Redraws the paper's Figure 1 under its protocol: a fifth of the rows both steer and are reported on.

LABELFLIP_TEST_DATA=FOLDER python -m benchmarks.figure1
"""

from pathlib import Path

from matplotlib.figure import Figure

import labelflip
from benchmarks.common import PAPER_DATASETS, SPLIT, dataset, print_table, with_split
from labelflip.report.charts import draw_gaps
from labelflip.results import Result

METHODS = {"imp_if": "Imp-IF", "retrain": "Retrain", "expu": "ExpU", "entropy": "Entropy", "random": "Random"}
PICTURE = Path(__file__).parent.parent / "docs" / "images" / "figure1.png"


def _cell(result: Result) -> str:
    stop, before = result.stop, result.baseline.validation.accuracy
    figures = f"{stop.flips / result.rows.train:.1%} / {1 - stop.validation.accuracy / before:.1%}"
    return figures if stop.reached else f"({figures})"


def main() -> None:
    figure = Figure(figsize=(12, 7), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    rows = []
    for name, axes in zip(PAPER_DATASETS, panels, strict=True):
        frame, request = dataset(name)
        frame = with_split(frame, held_out="validation")
        results = {
            title: labelflip.rank(frame, **request, **SPLIT, method=method, holdout=0).result
            for method, title in METHODS.items()
        }
        draw_gaps(axes, results)
        axes.set_title(name)
        rows.append(
            [name, f"{results['Random'].baseline.validation.gap:+.3f}", *map(_cell, results.values())]
        )
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False, fontsize="large")
    spare.axis("off")
    figure.savefig(PICTURE, dpi=90, metadata={"Software": None})
    print("Labels flipped at the stop / relative fall in accuracy. In brackets: `reached` is false.")
    print_table(["dataset", "starting gap", *METHODS.values()], rows)


if __name__ == "__main__":
    main()
