"""Real jobs that last long enough to be interrupted. Refitting every row takes time quadratic in the rows."""

from tests.support.processes import wait_until

ENDLESS = {"method": "retrain", "score_tolerance": 0, "holdout": 0}
ENDLESS_ROWS = 80_000  # With these, the request takes minutes,
BRIEF_ROWS = 5_000  # and with these a second or two.


def wait_for_progress(client, job_id, attempt=1):
    """The job, once that attempt has begun to compute."""

    def computing():
        job = client.job(job_id)
        assert job["status"] in ("queued", "running"), job["status"]
        return job["attempts"] == attempt and job["progress"]["fraction"] > 0 and job

    return wait_until(computing, f"attempt {attempt} to make progress")


def answer(client, job):
    """All of a job's result that does not depend on the clock."""
    return job["result"] | {"timings": None}, client.ranking(job["id"])
