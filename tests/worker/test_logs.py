import json

from labelflip_worker.logs import JsonFormatter, log, logging_with


def test_an_exception_is_logged_without_its_message(caplog):
    caplog.handler.setFormatter(JsonFormatter())
    cell = "Ana Lima"
    with logging_with(job_id="job_1"):
        try:
            float(cell)
        except ValueError:
            log.exception("task failed")
    line = json.loads(caplog.text)
    assert (line["event"], line["job_id"], line["exception"]) == ("task failed", "job_1", "ValueError")
    assert "test_logs.py" in line["traceback"][0]
    assert cell not in caplog.text
