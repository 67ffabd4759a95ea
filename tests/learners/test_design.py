import numpy as np
import pytest
from scipy.sparse import random_array

from labelflip.learners.logistic.encoding import Encoder
from labelflip.problem import BlockFeature, CategoryFeature, NumberFeature
from tests.oracle import as_array


def generated_features(random, rows, numbers):
    features = [NumberFeature(f"n{at}", random.integers(3, size=rows) * 1.0) for at in range(2)]
    features += [NumberFeature(f"z{at}", (random.random(rows) < 0.02) * 3.0) for at in range(numbers)]
    for size in random.choice([2, 3, 7, 40, 300], 5).tolist():
        features.append(
            CategoryFeature(f"c{len(features)}", random.integers(size, size=rows), list(range(size)))
        )
    return features


@pytest.mark.parametrize(
    ("seed", "rows", "numbers"), [(0, 50, 0), (1, 3_000, 0), (2, 30_000, 0), (3, 3_000, 70)]
)
def test_products_equal_those_of_the_plain_matrix(seed, rows, numbers, monkeypatch):
    random = np.random.default_rng(seed)
    features = generated_features(random, rows, numbers)
    encoder = Encoder.of(features, rows)
    design = encoder.design(np.ones(rows, dtype=bool))
    X = as_array(design)
    thetas, values = random.normal(size=(design.width, 3)), random.normal(size=(design.rows, 3))
    matrix = thetas @ thetas.T
    weights = random_array((4, design.rows), density=0.1, rng=random, format="csr")

    def same(left, right):
        np.testing.assert_allclose(left, right, rtol=1e-9, atol=1e-8)

    same(design.times(thetas), X @ thetas)
    same(design.transposed_times(values), X.T @ values)
    same(design.weighted_sums(weights), (weights @ X).T)
    same(design.quadratic_forms(matrix), ((X @ thetas) ** 2).sum(axis=1))
    for row_weights in (values[:, 0], values[:, 0] ** 2):
        same(design.gram(row_weights), X.T @ (X * row_weights[:, None]))

    # Large tables take another way to the same matrix.
    monkeypatch.setattr("labelflip.learners.logistic.design._CELLS_PER_ROW", 10**9)
    same(design.gram(values[:, 0]), X.T @ (X * values[:, :1]))

    # Distances between rows are blind to the order of the columns and to centring.
    plain = np.column_stack(
        [
            f.values / f.values.std() if isinstance(f, NumberFeature) else np.eye(len(f.levels))[f.codes]
            for f in features
        ]
    )
    encoded = X[encoder.pattern]
    same((np.diff(encoded, axis=0) ** 2).sum(axis=1), (np.diff(plain, axis=0) ** 2).sum(axis=1))


def test_equal_rows_are_held_once():
    numbers = NumberFeature("n", np.array([1.0, np.nan, 1.0, np.nan, 1.0]))
    encoder = Encoder.of([numbers, CategoryFeature("c", np.array([0, 0, 0, 0, 1]), ["a", "b"])], 5)
    assert encoder.pattern.tolist() == [0, 1, 0, 1, 2]


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_numbers_of_any_size_are_standardised(scale):
    feature = NumberFeature("n", np.array([1.0, 2.0, 3.0, 9.0]) * scale)
    design = Encoder.of([feature], 4).design(np.array([True, True, True, False]))
    np.testing.assert_allclose(design.dense[:, 1], np.array([-1, 0, 1, 7]) / (2 / 3) ** 0.5, atol=1e-12)


def test_a_block_is_encoded_like_its_columns_with_one_indicator():
    values = np.array([[1.0, 5, 2], [3, 5, 2], [np.nan] * 3, [8, 5, 5]])
    design = Encoder.of([BlockFeature("v", values)], 4).design(np.ones(4, dtype=bool))
    first, last = np.array([1.0, 3, 3, 8]), np.array([2.0, 2, 2, 5])
    expected = [
        np.ones(4),
        (first - 3.75) / first.std(),
        np.zeros(4),
        (last - 2.75) / last.std(),
        [0, 0, 1, 0],
    ]
    np.testing.assert_allclose(design.dense.T, expected, atol=1e-12)
