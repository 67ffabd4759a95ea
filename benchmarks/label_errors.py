"""Tables whose true labels are known: public ones with errors planted, and real annotators' votes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from benchmarks.common import SPLIT, Request, dataset, dataset_file, with_split
from labelflip.arrays import Bools
from labelflip.fairness.cells import PRIVILEGED, PROTECTED
from labelflip.findings.conditions import Conditions
from labelflip.learners.experiment import Experiment
from labelflip.options import ProblemOptions
from labelflip.problem.build import build_problem
from labelflip.tables import table_from_frame

Random = np.random.Generator


def planted_bias(clean: Experiment, random: Random) -> Bools:
    group, favorable = clean.problem.group[clean.train], clean.labels
    chance = 0.3 * ((group == PROTECTED) & favorable) + 0.1 * ((group == PRIVILEGED) & ~favorable)
    return np.not_equal(random.random(len(group)) < chance, random.random(len(group)) < 0.02)


def one_subgroup(clean: Experiment, random: Random) -> Bools:
    """60% of the protected group's favourable labels, where one condition, drawn at random, is met."""
    exposed = (clean.problem.group[clean.train] == PROTECTED) & clean.labels
    conditions = Conditions.of(clean.problem.features, clean.train)
    shares = conditions.sums(exposed[:, None] / exposed.sum())[:, 0]
    chosen = random.choice(np.flatnonzero((shares >= 0.15) & (shares <= 0.4)))
    return exposed & conditions.meets(chosen, clean.train) & (random.random(len(exposed)) < 0.6)


def the_boundary(clean: Experiment, random: Random) -> Bools:
    """Of the 30% of rows that the clean model is least sure of, half of those that would widen the gap."""
    sureness = np.abs(clean.influence.log_odds)
    exposed = (clean.problem.group[clean.train] == PROTECTED) == clean.labels
    return exposed & (sureness <= np.quantile(sureness, 0.3)) & (random.random(len(sureness)) < 0.5)


def uniform_noise(clean: Experiment, random: Random) -> Bools:
    return random.random(len(clean.train)) < 0.1


def hiding_the_gap(clean: Experiment, random: Random) -> Bools:
    """15% of the labels whose change narrows the gap, and 2% of all."""
    exposed = (clean.problem.group[clean.train] == PROTECTED) != clean.labels
    return np.not_equal(exposed & (random.random(len(exposed)) < 0.15), random.random(len(exposed)) < 0.02)


def rare_errors(clean: Experiment, random: Random) -> Bools:
    return random.random(len(clean.train)) < 0.01


def no_errors(clean: Experiment, random: Random) -> Bools:
    return np.zeros(len(clean.train), dtype=bool)


Plant = Callable[[Experiment, Random], Bools]
PLANTS: tuple[Plant, ...] = (planted_bias, one_subgroup, the_boundary, uniform_noise, hiding_the_gap)
_GROUP = {"column": "group"}
VOTES: dict[str, tuple[str, Request]] = {
    "hatecheck": ("non-hateful", {"group": _GROUP | {"privileged": ["rest"]}, "text": ["text"]}),
    "hatexplain": ("normal", {"group": _GROUP | {"privileged": ["other"]}, "text": ["text"]}),
    "dressel": ("no", {"group": _GROUP | {"privileged": ["white"], "protected": ["black"]}}),
}


@dataclass(frozen=True)
class Trial:
    """A table with the columns `split` and `y`, which is true for a favourable label. Test rows are clean."""

    frame: pl.DataFrame
    request: Request
    truth: Bools  # for every row

    @classmethod
    def planted(cls, name: str, plant: Plant, seed: int, most_rows: int | None = None) -> Trial:
        frame, request = dataset(name)
        frame = frame.sample(min(len(frame), most_rows), seed=seed) if most_rows else frame
        label = request["label"]
        frame = frame.with_columns(y=pl.col(label["column"]) == label["favorable"]).drop(label["column"])
        clean = cls._of(frame, request, frame["y"].to_numpy(), seed)
        noisy = clean.truth.copy()
        noisy[clean.noisy.train] ^= plant(clean.noisy, np.random.default_rng([seed, 1]))
        return replace(clean, frame=clean.frame.with_columns(y=noisy))

    @classmethod
    def voted(cls, name: str, seed: int, votes: int = 1) -> Trial:
        """Each item has this many of its votes, drawn at random. Several are listed, with `who` gave them."""
        favorable, request = VOTES[name]
        lines = pl.read_parquet(dataset_file("adult")[0].parent / "votes" / f"{name}.parquet")
        lines = lines.drop_nulls("reference") if votes == 1 else lines
        lines = lines.sample(fraction=1, shuffle=True, seed=seed).with_columns(y=pl.col("label") == favorable)
        if name == "hatecheck":
            lines = lines.with_columns(pl.col("group").replace_strict({"women": "women"}, default="rest"))
        answers = (
            [pl.first("y")]
            if votes == 1
            else [pl.col("y").head(votes), pl.col("annotator").head(votes).alias("who")]
        )
        own = pl.exclude("y", "annotator", "label").drop_nulls().first()
        items = lines.group_by("item").agg(own, *answers).drop_nulls("reference").sort("item")
        trial = cls._of(
            items.drop("item", "reference"), request, (items["reference"] == favorable).to_numpy(), seed
        )
        return trial if votes == 1 else trial.with_label(annotator_column="who")

    def with_label(self, **fields: object) -> Trial:
        return replace(self, request=self.request | {"label": self.request["label"] | fields})

    def without_votes(self) -> Trial:
        frame = self.frame.drop("who").with_columns(y=self.noisy.problem.favorable)
        return replace(self, frame=frame).with_label(annotator_column=None)

    @classmethod
    def _of(cls, frame: pl.DataFrame, request: Request, truth: Bools, seed: int) -> Trial:
        return cls(
            with_split(frame, seed),
            request | SPLIT | {"label": {"column": "y", "favorable": True}, "seed": seed},
            truth,
        )

    @cached_property
    def noisy(self) -> Experiment:
        options = ProblemOptions(**self.request)
        return Experiment.of(build_problem(table_from_frame(self.frame), options), options)

    @cached_property
    def is_wrong(self) -> Bools:
        """For each training row."""
        return self.noisy.labels != self.truth[self.noisy.train]

    def soft_gap(self, reviewed: np.ndarray) -> float:
        """On the test rows, once these training rows have their true labels."""
        tallies = self.noisy.tallies(reviewed[self.is_wrong[reviewed]])[1]
        return float(self.noisy.evaluations[1].fairness.gap(tallies.soft)[0])

    @cached_property
    def true_gap(self) -> float:
        return self.soft_gap(np.arange(len(self.is_wrong)))

    @property
    def true_label_gap(self) -> float:
        group, truth = self.noisy.problem.group[self.noisy.train], self.truth[self.noisy.train]
        return float(truth[group == PROTECTED].mean() - truth[group == PRIVILEGED].mean())
