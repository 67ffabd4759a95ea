"""A labelling platform's whole flow: rank, review, and fetch the corrected table.

    labelflip example loans.csv
    labelflip serve &
    python examples/platform_flow.py loans.csv

If the service has keys, put one in LABELFLIP_API_KEY.
"""

import argparse
import os
from pathlib import Path

import polars as pl

import labelflip

parser = argparse.ArgumentParser(description="Ranks and reviews the example table through the API.")
parser.add_argument("table", help="the file that `labelflip example` wrote")
parser.add_argument("--url", default="http://127.0.0.1:8000")
arguments = parser.parse_args()

loans = pl.read_csv(arguments.table)
problem = {
    "label": {"column": "approved", "favorable": "yes"},
    "group": {"column": "gender", "privileged": ["male"]},
    "id_column": "applicant_id",
}
# A simulated reviewer, who approves an affordable loan to a punctual payer, and otherwise keeps the label.
deserves = (pl.col("loan_amount") < 0.4 * pl.col("income")) & (pl.col("late_payments") <= 1)
answers = loans.select(id="applicant_id", label=pl.when(deserves).then(pl.lit("yes")).otherwise("approved"))

with labelflip.Client(arguments.url, os.environ.get("LABELFLIP_API_KEY")) as client:
    outcome = client.rank(loans, **problem, method="expu")
    print(outcome)
    Path(f"{outcome.id}.html").write_text(outcome.report(), encoding="utf-8")

    review = client.review(loans, **problem)
    while not review.result.stop.recommended:
        result = review.record(answers[review.next_batch(50)["index"]])
        gap = result.current.validation.gap
        print(f"{result.reviewed} reviewed, {result.corrected} corrected, gap {gap:+.3f}")
    Path(f"{review.id}.html").write_text(review.report(), encoding="utf-8")
    review.corrected().write_csv(f"{review.id}.csv")
