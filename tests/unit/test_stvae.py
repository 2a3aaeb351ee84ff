"""ST-VAE's equations against reference implementations."""

import numpy as np
import pytest
import scipy.linalg
import torch
from torch.distributions import Normal, kl_divergence

from stylekit.models.linear_transform import LevelPair, LevelTransform
from stylekit.models.stvae.target_regression import TargetRegression
from stylekit.models.stvae.variation import Gaussian, StyleStatistics, VariationModule
from stylekit.ops.image import flatten_spatial
from stylekit.ops.linalg import compute_covariance
from stylekit.postprocess.spectrum import measure_power
from tests.unit.conftest import build_stvae, perturb_parameters


def sample_correlated_features(channels=6, side=24):
    return torch.einsum("ab,nbhw->nahw", 20 * torch.randn(channels, channels), torch.randn(1, channels, side, side)) + 3


def flatten_to_numpy(features):
    return features[0].flatten(1).double().numpy()


def sample_statistics(count=400, factor_count=4, rank=34):
    """Return statistics that are linear in `factor_count` factors, with off-block elements constant."""
    factors = torch.randn(count, factor_count)
    support = (torch.block_diag(torch.ones(32, 32), torch.eye(rank - 32))).flatten()
    matrices = (
        (factors @ torch.randn(factor_count, rank**2) * support + 2).unflatten(1, (rank, rank)) for _ in range(2)
    )
    return StyleStatistics(factors @ torch.randn(factor_count, 20), LevelPair(*matrices))


@torch.no_grad()
def test_a_folded_projection_equals_the_convolution_of_the_result():
    transform, projection = LevelTransform(6, 4, ridge=0.1), torch.nn.Conv2d(6, 3, 1)
    arguments = torch.randn(2, 6, 5, 7), torch.randn(2, 4, 4), torch.randn(2, 4, 4), torch.randn(2, 6)
    torch.testing.assert_close(transform(*arguments, projection), projection(transform(*arguments, None)))


@torch.no_grad()
def test_initial_transform_is_equation_2():
    content, style = sample_correlated_features(), sample_correlated_features()
    transform = LevelTransform(6, 6, ridge=0.0)
    transform.fit(compute_covariance(flatten_spatial(sample_correlated_features()))[0])
    centered = content - content.mean((2, 3), keepdim=True)
    matrices = transform.compute_whitening(centered), transform.compute_coloring(style)
    actual = flatten_to_numpy(transform(centered, *matrices, style.mean((2, 3)), None))

    content_covariance, style_covariance = (np.cov(flatten_to_numpy(x), bias=True) for x in (content, style))
    matrix = scipy.linalg.sqrtm(style_covariance) @ np.linalg.inv(scipy.linalg.sqrtm(content_covariance))
    expected = matrix @ flatten_to_numpy(centered) + flatten_to_numpy(style).mean(1, keepdims=True)
    np.testing.assert_allclose(actual, expected, atol=0.5)
    np.testing.assert_allclose(np.cov(actual, bias=True), style_covariance, atol=0.01 * style_covariance.max())


def test_kl_loss_is_the_divergence_from_the_prior_summed_over_the_latent():
    posterior = Gaussian(torch.randn(5, 4), torch.rand(5, 4) + 0.1)
    losses = VariationModule(20, 34, 4).compute_losses(sample_statistics(5), posterior, posterior.mean)
    torch.testing.assert_close(losses["kl"], kl_divergence(Normal(posterior.mean, posterior.std), Normal(0, 1)).sum(1))


@torch.no_grad()
def test_fitted_latents_have_the_covariance_of_the_prior_and_decode_to_their_statistics():
    statistics, variation = sample_statistics(), VariationModule(20, 34, 4)
    variation.fit(statistics)
    z = variation.encode(statistics).mean
    torch.testing.assert_close(compute_covariance(z[None])[0], torch.eye(4), atol=1e-3, rtol=0)
    decoded = variation.decode(z)
    torch.testing.assert_close(
        [decoded.summary, *decoded.coloring], [statistics.summary, *statistics.coloring], atol=1e-2, rtol=0
    )


@torch.no_grad()
def test_interpolating_latents_differs_from_interpolating_statistics():
    variation, z = perturb_parameters(VariationModule(20, 34, 4), 0.5), 2 * torch.randn(2, 4)
    from_latents, from_statistics = variation.decode(z.mean(0, True)).summary, variation.decode(z).summary.mean(0, True)
    assert (from_latents - from_statistics).norm() > 0.05 * from_statistics.norm()


def test_the_image_loss_trains_every_layer_of_the_latent_path():
    model = build_stvae()
    model(torch.rand(1, 3, 32, 48), torch.rand(1, 3, 64, 32), patch_strength=0).sum().backward()
    for name, parameter in model.named_parameters():
        if name.startswith(("variation", "linear_transform")) and "log_variance" not in name:
            assert parameter.grad.abs().sum() > 0, name


@pytest.mark.parametrize(("patch_strength", "depends_on_patches"), [(0.0, False), (0.5, True)])
@torch.no_grad()
def test_at_patch_strength_0_the_style_acts_only_through_its_statistics(patch_strength, depends_on_patches):
    model = build_stvae()
    content = model.encode_content(torch.rand(1, 3, 64, 64))
    style, other = (model.encode_style(torch.rand(1, 3, 64, 64)) for _ in range(2))
    swapped = type(style)(style.statistics, other.patch_source)
    results = [model.stylize_encodings(content, x, patch_strength=patch_strength) for x in (style, swapped)]
    assert torch.equal(*results) != depends_on_patches


def test_the_target_regression_predicts_the_colors_and_the_spectrum_of_unseen_styles():
    summaries = torch.randn(60, 4)
    colors, contrasts = 0.5 + 0.1 * summaries[:, :3, None, None], 0.05 * (1 + 0.2 * summaries[:, 3:, None, None]) ** 2
    images, regression = colors + contrasts * torch.randn(60, 3, 96, 96), TargetRegression(4)
    regression.fit(summaries[:50], list(images[:50].split(10)))
    moments, power = regression(summaries[50:])
    torch.testing.assert_close(moments.mean[..., None], colors[50:], atol=0.02, rtol=0)
    assert (power / measure_power(images[50:])).log().mean((1, 2, 3)).abs().max() < 0.15
