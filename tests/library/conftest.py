from types import SimpleNamespace

import pytest

import labelflip


@pytest.fixture
def served(api):
    with labelflip.Client(api.url) as client:
        yield client


@pytest.fixture(params=["local", "served"])
def either(request):
    """`rank` and `review`, with no server and then through the client."""
    if request.param == "local":
        return SimpleNamespace(rank=labelflip.rank, review=labelflip.Review)
    return request.getfixturevalue("served")
