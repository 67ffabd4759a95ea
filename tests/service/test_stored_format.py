import json
import shutil

from tests.service.stored_format import KEY, REQUEST, SAMPLE
from tests.support.client import expect
from tests.support.leftovers import stored_files
from tests.support.processes import Api


def known_part(answer, expected):
    """The answer less any fields that have been added since the sample was written."""
    if isinstance(answer, dict) and isinstance(expected, dict):
        return {name: known_part(answer[name], value) for name, value in expected.items()}
    if isinstance(answer, list) and isinstance(expected, list):
        return [known_part(*pair) for pair in zip(answer, expected, strict=True)]
    return answer


def test_the_kept_data_folder_opens_whole(tmp_path, running):
    shutil.copytree(SAMPLE, tmp_path / "data")
    api = running(Api(tmp_path))
    client, expected = api.client, json.loads((SAMPLE / "expected.json").read_text())
    ids = expected["ids"]

    for path, body in expected["json"].items():
        assert known_part(expect(client.get(path), 200), body) == body, path
    for path, text in expected["text"].items():
        assert client.get(path).text == text, path
    assert client.wait(ids["queued"])["status"] == "succeeded"
    assert client.run(ids["dataset"], headers=KEY, **REQUEST)["id"] == ids["succeeded"]
    old, new = client.job(ids["succeeded"]), client.run(ids["dataset"], **REQUEST)
    assert new["result"]["groups"] == old["result"]["groups"]
    assert new["result"]["baseline"]["validation"]["gap"] == old["result"]["baseline"]["validation"]["gap"]

    expect(client.delete(f"/v1/datasets/{ids['dataset']}?force=true"), 204)
    assert stored_files(api) == []
