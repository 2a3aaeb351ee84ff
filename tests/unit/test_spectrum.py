import pytest
import torch
import torch.nn.functional as F

from stylekit.postprocess.spectrum import convolve_symmetric, match_spectrum, measure_power


def sample_streaks(height, width):
    """Return noise averaged over `height` by `width` pixels, with correlated channels."""
    noise = F.avg_pool2d(torch.randn(1, 3, 199 + height, 159 + width), (height, width), 1)
    return 0.5 + 0.1 * F.conv2d(noise, (torch.eye(3) + 0.3 * torch.rand(3, 3))[..., None, None])


def measure_anisotropy(image):
    return float(image.diff(dim=2).std() / image.diff(dim=3).std())


def test_an_image_keeps_its_own_spectrum():
    image = sample_streaks(2, 3)
    torch.testing.assert_close(match_spectrum(image, measure_power(image)), image, atol=2e-3, rtol=0)


def test_an_image_takes_the_styles_direction_and_keeps_its_colors_and_layout():
    image, style = sample_streaks(1, 1), sample_streaks(4, 1) + torch.tensor([0.2, 0, -0.1])[:, None, None]
    result = match_spectrum(image, measure_power(style))
    torch.testing.assert_close(result.mean((2, 3)), image.mean((2, 3)), atol=2e-3, rtol=0)
    assert measure_anisotropy(result) == pytest.approx(measure_anisotropy(style), abs=0.1)
    assert measure_anisotropy(image) > measure_anisotropy(style) + 0.4
    before, after = ((x - x.mean((2, 3), keepdim=True)).flatten() for x in (image, result))
    assert torch.cosine_similarity(before, after, 0) > 0.7


def test_faint_noise_is_not_raised_to_the_styles_contrast():
    image = 0.5 + 0.002 * torch.randn(1, 3, 64, 48)
    result = match_spectrum(image, measure_power(torch.rand(1, 3, 64, 64)))
    assert result.std((2, 3)).max() < 4 * 0.002


def test_the_fft_filter_is_a_convolution():
    channels, kernel = torch.rand(1, 3, 32, 48), torch.randn(1, 3, 15, 15)
    kernel = kernel + kernel.flip(2, 3)
    expected = F.conv2d(F.pad(channels, [7] * 4, mode="reflect"), kernel.transpose(0, 1), groups=3)
    torch.testing.assert_close(convolve_symmetric(channels, F.pad(kernel, (1, 0, 1, 0))), expected, atol=1e-3, rtol=0)
