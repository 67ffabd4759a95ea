"""A generated table of loan decisions with a planted bias, for trying things out."""

import numpy as np
import polars as pl


def example_table(rows: int = 2000, seed: int = 0) -> pl.DataFrame:
    """Nobody in it is real. Of the women who deserved approval, 30% are recorded as refused."""
    random = np.random.default_rng(seed)
    is_woman = random.random(rows) < 0.42
    age = np.rint(19 + 50 * random.beta(2, 3, rows)).astype(int)
    education = random.choice(4, rows, p=[0.15, 0.4, 0.32, 0.13])
    employment = np.where(
        random.random(rows) < np.where(is_woman, 0.3, 0.12),
        1,
        random.choice([0, 2, 3], rows, p=[0.78, 0.15, 0.07]),
    )
    earning_power = 0.16 * education + 0.008 * (age - 40) + np.array([0, -0.35, 0.05, -0.7])[employment]
    income = np.round(38_000 * np.exp(earning_power + random.normal(0, 0.3, rows)), -2).astype(int)
    amount = np.round(random.lognormal(9.2, 0.6, rows), -2).astype(int)
    late_payments = random.poisson(0.7, rows)
    housing = random.choice(3, rows, p=[0.45, 0.4, 0.15])
    merit = (
        1.5 + 2 * np.log(income / 42_000) - 2.5 * amount / income - 0.8 * late_payments + 0.6 * (housing > 0)
    )
    deserved = merit + random.logistic(0, 0.6, rows) > 0
    approved = deserved & ~(is_woman & (random.random(rows) < 0.3))
    return pl.DataFrame(
        {
            "applicant_id": [f"A{seed or ''}{number:06d}" for number in range(1, rows + 1)],
            "gender": np.where(is_woman, "female", "male"),
            "age": age,
            "education": np.array(["none", "secondary", "bachelor", "postgraduate"])[education],
            "employment": np.array(["full-time", "part-time", "self-employed", "unemployed"])[employment],
            "income": income,
            "housing": np.array(["rent", "mortgage", "own"])[housing],
            "loan_amount": amount,
            "late_payments": late_payments,
            "approved": np.where(approved, "yes", "no"),
        }
    )
