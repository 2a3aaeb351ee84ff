import pytest
import torch
import torch.nn.functional as F
from skimage.metrics import structural_similarity

from stylekit.ops.image import compute_gram, compute_luminance, split_frequency_bands
from training.losses import features, pixels
from training.losses.aesstyler import AestheticDiscriminator, compute_aesthetic_loss
from training.losses.discriminator import ProjectionDiscriminator
from training.losses.objective import interpolate_weights


def has_gradient(loss, tensors):
    gradients = torch.autograd.grad(loss.sum(), tensors, retain_graph=True, allow_unused=True)
    return any(gradient is not None and gradient.any() for gradient in gradients)


@pytest.mark.parametrize("kind", ["projection", "aesthetic"])
def test_each_adversarial_loss_trains_only_its_player(kind):
    real, fake = torch.rand(2, 256, 10, 10), torch.rand(2, 256, 10, 10).square().requires_grad_()
    network = ProjectionDiscriminator("relu3_1") if kind == "projection" else AestheticDiscriminator()

    def compute_losses():
        return network(fake, real, torch.zeros(2)) if kind == "projection" else network.compute_losses(fake, real)

    optimizer, (_, initial_loss) = torch.optim.Adam(network.parameters(), 3e-4), compute_losses()
    for _ in range(12):
        optimizer.zero_grad()
        compute_losses()[1].mean().backward()
        optimizer.step()
    (generator_loss, discriminator_loss), weights = compute_losses(), list(network.parameters())
    assert discriminator_loss.mean() < initial_loss.mean()
    assert has_gradient(generator_loss, [fake]) and not has_gradient(generator_loss, weights)
    assert has_gradient(discriminator_loss, weights) and not has_gradient(discriminator_loss, [fake])


def test_clamping_passes_only_gradients_that_lead_back_into_range():
    image = torch.tensor([-0.5, -0.5, 0.5, 1.5, 1.5], requires_grad=True)
    clamped = pixels.clamp_with_inward_gradient(image)
    clamped.backward(torch.tensor([1.0, -1, 1, 1, -1]))
    assert clamped.tolist() == [0, 0, 0.5, 1, 1] and image.grad.tolist() == [0, -1, 1, 1, 0]


def test_aesthetic_loss_has_no_high_frequency_gradient():
    class RandomScorer:
        def compute_scores(self, image):
            return (image * torch.randn_like(image)).mean((1, 2, 3))

    image = torch.rand(1, 3, 128, 128, requires_grad=True)
    compute_aesthetic_loss(RandomScorer(), image).backward()
    gradient = image.grad[..., 8:-8, 8:-8]
    assert gradient.diff().std() < 0.3 * gradient.std()  # 1.4 for white noise


def test_nearest_neighbor_loss_measures_each_position():
    style, is_blend = torch.randn(1, 32, 6, 4).repeat_interleave(3, 3), torch.tensor([False])
    rearranged = style.flip(2, 3)
    half_foreign = torch.cat([rearranged[:, :, :3], torch.randn(1, 32, 3, 12)], 2)
    assert features.compute_nearest_neighbor_loss(rearranged, style, is_blend, 1) == pytest.approx(0, abs=1e-5)
    assert 0.25 < features.compute_nearest_neighbor_loss(half_foreign, style, is_blend, 1) < 0.4


def test_subject_gram_covers_the_detailed_part_of_the_content():
    content, levels = torch.full((1, 3, 160, 160), 0.5), torch.rand(1, 4, 40, 40)
    content[:, :, :56] = torch.rand(1, 3, 56, 160)
    mask = features.compute_subject_mask(content)
    assert mask[..., :7, :].all() and not mask[..., 7:, :].any()
    torch.testing.assert_close(
        features.compute_masked_gram(levels, mask), compute_gram(levels[:, :, :14]), atol=2e-3, rtol=0
    )


def test_local_affine_color_loss_ignores_recoloring_and_fine_strokes():
    content = F.interpolate(torch.rand(1, 3, 4, 4), 128, mode="bicubic")
    recolored, blotches = 1 - content.flip(1), F.interpolate(0.2 * torch.randn(1, 3, 5, 5), 128, mode="bicubic")
    hatching = 0.2 * (torch.arange(128) // 2 % 2)
    *clean, blotched = (pixels.compute_local_affine_color_loss(recolored + x, content) for x in (0, hatching, blotches))
    assert blotched > 10 * max(clean)


def test_checkerboard_loss_ignores_gray_stripes_and_noise():
    stripes = (torch.arange(128) // 2 % 2 - 0.5)[:, None].expand(1, 3, 128, 128) / 10
    colored = stripes * torch.tensor([1, -1, 0])[:, None, None]
    *clean, patterned = map(pixels.compute_checkerboard_loss, (stripes, torch.randn_like(stripes) / 25, colored))
    assert patterned > 4 * max(clean)


def test_patch_coverage_requires_full_strokes_on_uniform_areas_and_faint_ones_on_detail():
    detail, strokes = torch.zeros(1, 1, 96, 96), split_frequency_bands(0.1 * torch.randn(1, 3, 96, 96)).detail
    detail[:, :, 48:] = 0.05 * torch.randn(48, 96)

    def compute_loss(sky_gain, margin_gain, subject_gain):
        gains = torch.tensor([sky_gain] * 24 + [margin_gain] * 24 + [subject_gain] * 48)[:, None]
        return pixels.compute_patch_coverage_loss(0.5 + 0.7 * detail + gains * strokes, strokes, detail)

    assert compute_loss(1, 1, 0.4) < 0.01 < 0.1 < min(compute_loss(1, 0, 0.4), compute_loss(1, 1, 0))


def test_detail_loss_applies_only_where_the_content_has_detail():
    content = torch.cat([torch.rand(1, 3, 32, 64), torch.full((1, 3, 32, 64), 0.5)], 2)
    textured_sky, lost_subject = content.clone(), content.clone()
    textured_sky[:, :, 44:], lost_subject[:, :, :20] = torch.rand(2, 1, 3, 20, 64)
    assert pixels.compute_ssim_loss(textured_sky, content) > 0.25
    assert (
        pixels.compute_detail_loss(textured_sky, content)
        < 0.01
        < 0.2
        < pixels.compute_detail_loss(lost_subject, content)
    )


def test_face_structure_loss_does_not_depend_on_the_brightness_of_the_face():
    content, mask, minimum = torch.rand(1, 3, 64, 64), torch.ones(1, 1, 8, 8), torch.tensor([0.8])
    result = content + 2 * torch.rand_like(content)
    light, dark = (pixels.compute_face_structure_loss(result, gain * content, mask, minimum) for gain in (1, 0.15))
    assert light > 0.2 and dark == pytest.approx(float(light), abs=1e-3)
    assert pixels.compute_face_structure_loss(content, content, mask, minimum) == 0
    assert pixels.compute_face_structure_loss(result, content, 0 * mask, minimum) == 0


def test_ssim_matches_scikit_image():
    first = torch.rand(1, 3, 40, 50)
    second = (first + 0.2 * torch.randn_like(first)).clamp(0, 1)
    arrays = [compute_luminance(x)[0, 0].numpy() for x in (first, second)]
    expected = structural_similarity(*arrays, gaussian_weights=True, use_sample_covariance=False, data_range=1)
    assert 1 - pixels.compute_ssim_loss(first, second) == pytest.approx(expected, abs=1e-4)


def test_loss_weights_are_piecewise_linear_in_abstraction():
    assert interpolate_weights((4, 2, 1), torch.tensor([0, 0.25, 0.5, 0.75, 1])).tolist() == [4, 3, 2, 1.5, 1]


@pytest.mark.parametrize("side", range(4))
def test_the_local_affine_color_loss_reaches_every_border(side):
    content = F.interpolate(torch.rand(1, 3, 8, 8), 160, mode="bicubic")
    band = F.pad(
        torch.zeros(1, 3, 160 - 8 * (side > 1), 160 - 8 * (side < 2)), [8 * (side == x) for x in range(4)], value=-0.4
    )
    assert pixels.compute_local_affine_color_loss(
        content + band, content
    ) > 1.2 * pixels.compute_local_affine_color_loss(content, content)


def test_the_aesthetic_gradient_changes_neither_the_mean_nor_the_contrast():
    class BrightnessScorer:
        def compute_scores(self, image):
            return image.square().mean((1, 2, 3))

    image = F.interpolate(torch.rand(1, 3, 8, 8), 96, mode="bicubic").requires_grad_()
    (gradient,) = torch.autograd.grad(compute_aesthetic_loss(BrightnessScorer(), image).sum(), image)
    for direction in (torch.ones_like(image), image - image.mean((2, 3), keepdim=True)):
        assert F.cosine_similarity(gradient.flatten(2), direction.flatten(2), dim=2, eps=1e-12).abs().max() < 0.1
