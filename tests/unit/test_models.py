"""The contract of `forward`, and the shared layers."""

import pytest
import torch
import torch.nn.functional as F
from torchvision.models.vgg import cfgs, make_layers

from stylekit import StylekitError
from stylekit.checkpoints.registry import MODEL_CLASSES, build_model, import_model_class
from stylekit.models import encoders
from stylekit.models.decoder import OutputHead
from stylekit.models.layers import NormalizedResidualBlock
from stylekit.models.patch_fusion import smooth_detail
from stylekit.ops.image import normalize_imagenet
from tests.unit.conftest import build_aesstyler, build_stvae

each_builder = pytest.mark.parametrize("build", [build_stvae, build_aesstyler])


@pytest.mark.parametrize("kind", MODEL_CLASSES)
def test_constructors_download_nothing(kind, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a constructor opened a connection"))
    for module in ("encoders", "aesthetics.backbones"):
        monkeypatch.setattr(
            f"stylekit.models.{module}.load_pretrained_tensors", lambda *_: pytest.fail("it loaded weights")
        )
    assert build_model(import_model_class(kind), {}).state_dict()


@each_builder
@pytest.mark.parametrize("size", [(1, 1), (37, 70)])
def test_forward_takes_any_size_and_has_finite_gradients(build, size):
    content, style = torch.rand(2, 3, *size, requires_grad=True), torch.rand(1, 3, 50, 41, requires_grad=True)
    result = build()(content, style)
    assert result.shape == content.shape and 0 <= result.min() <= result.max() <= 1
    result.square().sum().backward()
    assert all(x.grad.isfinite().all() and x.grad.any() for x in (content, style))


@each_builder
@torch.no_grad()
def test_samples_of_a_batch_are_independent(build):
    model, content, style = build(), torch.rand(2, 3, 64, 48), torch.rand(2, 3, 64, 64)
    separately = torch.cat([model(content[[index]], style[[index]]) for index in range(2)])
    torch.testing.assert_close(model(content, style), separately, atol=1e-3, rtol=0)


@pytest.mark.parametrize("control", ["abstraction", "patch_strength", "guidance"])
@torch.no_grad()
def test_each_control_reaches_the_output(control):
    model, images = build_aesstyler(), torch.rand(2, 1, 3, 32, 32)
    assert not torch.equal(model(*images, **{control: 0.0}), model(*images, **{control: 1.0}))


@pytest.mark.parametrize(
    ("content", "style", "message"),
    [
        (torch.rand(3, 32, 32), torch.rand(1, 3, 32, 32), r"`content` must be .* got torch.float32 \(3, 32, 32\)"),
        (torch.rand(1, 3, 32, 32), "pencil", "`style` must be .* got str"),
        (torch.rand(3, 3, 32, 32), torch.rand(2, 3, 32, 32), "must be 1 or 3; got 2"),
    ],
)
def test_forward_rejects_invalid_batches(content, style, message):
    with pytest.raises(StylekitError, match=message):
        build_stvae()(content, style)


@pytest.mark.parametrize(
    ("backbone", "layout", "indices"), [("vgg16", "D", (1, 6, 11, 18, 25)), ("vgg19", "E", (1, 6, 11, 20, 29))]
)
@torch.no_grad()
def test_vgg_encoder_equals_torchvision_with_scaled_outputs(monkeypatch, backbone, layout, indices):
    reference = make_layers(cfgs[layout])[: indices[-1] + 1]
    for layer in reference:
        layer.padding_mode = "reflect"
    tensors = {f"features.{name}": tensor for name, tensor in reference.state_dict().items()}
    monkeypatch.setattr(encoders, "load_pretrained_tensors", lambda *_: tensors)
    scales, image = torch.rand(sum(encoders.VGG_WIDTHS)) + 0.5, torch.rand(1, 3, 48, 32)
    levels = encoders.load_vgg(backbone, 5, scales)(image).list_levels()
    for actual, index, scale in zip(levels, indices, scales.split(encoders.VGG_WIDTHS), strict=True):
        expected = reference[: index + 1](normalize_imagenet(image)) * scale[:, None, None]
        torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-3)


@torch.no_grad()
def test_normalized_block_starts_as_the_identity_and_has_no_dead_units():
    block, x, condition = NormalizedResidualBlock(4, 4, 3), torch.randn(2, 4, 30, 40), torch.randn(2, 3)
    assert torch.equal(block(x, condition), x)
    block.conv1.bias.fill_(-100)
    block.modulation.bias.fill_(-100)
    activations = []
    block.conv2.register_forward_pre_hook(lambda _, inputs: activations.extend(inputs))
    block(x, condition)
    assert (activations[0] > 0).float().mean((2, 3)).min() > 0.05


def test_output_head_equals_two_convolutions_at_full_size():
    head, x = OutputHead(5), torch.randn(2, 5, 6, 7)
    torch.testing.assert_close(
        head(x)[..., 2:-2, 2:-2], head.conv2(head.conv1(F.interpolate(x, scale_factor=2)).relu())
    )


def test_smoothing_removes_the_finest_octave_only_where_its_amount_is_positive():
    fine, coarse = (torch.cos(torch.arange(64) * 2 * torch.pi / period).expand(1, 1, 64, 64) for period in (4, 32))
    amount = F.pad(torch.ones(1, 1, 4, 8), (0, 0, 0, 4))
    smoothed, unchanged = (..., slice(4, 24), slice(4, -4)), (..., slice(40, None), slice(None))
    assert smooth_detail(fine, amount)[smoothed].abs().max() < 0.01
    assert smooth_detail(coarse, amount)[smoothed].std() >= coarse[smoothed].std()
    assert torch.equal(smooth_detail(fine, amount)[unchanged], fine[unchanged])
