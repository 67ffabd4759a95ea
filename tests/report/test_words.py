import pytest

from labelflip.options import ProblemOptions
from labelflip.report.words import Words, percent, points
from labelflip.results import GroupSummary


@pytest.mark.parametrize(
    ("gap", "text"),
    [(0.383, "+38.3"), (-0.0104, "\N{MINUS SIGN}1.04"), (-1e-9, "0"), (0.0, "0"), (None, "undefined")],
)
def test_points(gap, text):
    assert points(gap) == text


def test_a_small_share_is_not_shown_as_none():
    assert [percent(share) for share in (0, 1e-5, 0.103)] == ["0.0%", "<0.1%", "10.3%"]


@pytest.mark.parametrize(
    ("sides", "privileged", "protected"),
    [
        ({"privileged": {"ge": 45}}, "age ≥ 45", "age < 45"),
        ({"privileged": {"le": 1234567.5}}, "age ≤ 1234567.5", "age > 1234567.5"),
        ({"privileged": {"gt": 60}, "protected": {"lt": 25}}, "age > 60", "age < 25"),
        ({"privileged": [1]}, "age “1”", "age other than “1”"),
    ],
)
def test_each_side_is_named_by_its_values(sides, privileged, protected):
    options = ProblemOptions(label={"column": "y", "favorable": 1}, group={"column": "age", **sides})
    groups = {"privileged": [1], "protected": [2, 3, 4, 5, 6]}
    words = Words(options, {name: GroupSummary(values=values, rows=50) for name, values in groups.items()})
    assert (words.group("privileged"), words.group("protected")) == (privileged, protected)
