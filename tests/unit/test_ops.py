from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import torch
import torch.nn.functional as F

from stylekit.cache import Cache
from stylekit.ops.image import compute_gram, merge_frequency_bands, split_frequency_bands, upsample_cells
from stylekit.ops.linalg import compute_covariance, compute_matrix_sqrt, iterate_newton_schulz
from stylekit.ops.noise import NoiseStream, sample_noise
from stylekit.ops.tree import compute_weighted_sum, concatenate_batches, select_samples

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Record:
    vector: torch.Tensor
    nested: list
    missing: None = None


def make_record(value):
    return Record(torch.full((2, 3), value), [torch.full((2, 1, 4), 10 * value)])


@pytest.mark.parametrize("inverse", [False, True])
def test_covariance_and_its_square_root_match_scipy(inverse):
    positions = torch.randn(1, 500, 6) @ (torch.randn(6, 6) + 3 * torch.eye(6)) + 3
    expected = np.cov(positions[0].double().T, bias=True)
    covariance = compute_covariance(positions)
    np.testing.assert_allclose(covariance[0], expected, atol=1e-3)
    root = scipy.linalg.sqrtm(expected + 0.5 * np.eye(6))
    for matrix in (covariance, covariance.clone().requires_grad_()):  # the eigensolver, then the iteration
        actual = compute_matrix_sqrt(matrix, 0.5, inverse=inverse)[0].detach()
        np.testing.assert_allclose(actual, np.linalg.inv(root) if inverse else root, atol=1e-3)


def test_newton_schulz_converges_for_singular_and_zero_matrices():
    matrices = compute_covariance(torch.randn(3, 40, 96) * torch.tensor([30.0, 0.1, 0.0])[:, None, None])
    for actual, expected in zip(iterate_newton_schulz(matrices)[0], compute_matrix_sqrt(matrices), strict=True):
        assert (actual - expected).norm() <= 0.01 * expected.norm() + 1e-6


@pytest.mark.parametrize(("dtype", "scale"), [(torch.float32, 1), (torch.float16, 60)])
def test_gram_is_the_mean_outer_product_and_does_not_overflow(dtype, scale):
    features = scale * torch.rand(2, 4, 15, 20)
    expected = features.flatten(2) @ features.flatten(2).mT / 300
    torch.testing.assert_close(compute_gram(features.to(dtype)), expected, rtol=0.01, atol=1e-4)


def test_frequency_bands_sum_to_the_image():
    image = torch.rand(2, 3, 32, 48)
    torch.testing.assert_close(merge_frequency_bands(split_frequency_bands(image)), image)


def test_tree_operations_apply_to_every_tensor():
    records = [make_record(1.0), make_record(3.0)]
    total = compute_weighted_sum(records, [0.25, 0.75])
    assert (total.vector == 2.5).all() and (total.nested[0] == 25).all() and total.missing is None
    per_sample = compute_weighted_sum(records, torch.tensor([[1.0, 0.0], [0.0, 1.0]]))
    assert per_sample.nested[0][:, 0, 0].tolist() == [10, 30]
    assert select_samples(concatenate_batches(records), slice(1, 3)).vector[:, 0].tolist() == [1, 3]
    assert (records[0].vector == 1).all()


def test_noise_is_normal_and_independent_between_seeds_streams_and_neighbors():
    noise = sample_noise((20_000,), 5, NoiseStream.KEYS, CPU)
    assert scipy.stats.kstest(noise, "norm").pvalue > 0.01
    assert torch.equal(noise, sample_noise((20_000,), torch.tensor(5), NoiseStream.KEYS, CPU))
    others = [sample_noise((20_000,), *key, CPU) for key in ((6, NoiseStream.KEYS), (5, NoiseStream.QUERIES))]
    assert torch.corrcoef(torch.stack([noise, noise.roll(1), *others]))[0, 1:].abs().max() < 0.03


def test_cache_evicts_the_least_recently_used_value_by_size():
    cache = Cache(1000)
    for key in [0, 1, 2, 3, 0, 4]:
        cache.get_or_compute(key, lambda: torch.zeros(250, dtype=torch.uint8))
    assert isinstance(cache.get_or_compute(0, lambda: "evicted"), torch.Tensor)
    assert cache.get_or_compute(1, lambda: "evicted") == "evicted"


@pytest.mark.parametrize(("shape", "scale"), [((2, 3, 5, 7), 8), ((1, 1, 1, 1), 8), ((1, 4, 6, 3), 4)])
def test_upsample_cells_is_bilinear_interpolation(shape, scale):
    cells = torch.rand(shape)
    torch.testing.assert_close(upsample_cells(cells, scale), F.interpolate(cells, scale_factor=scale, mode="bilinear"))
