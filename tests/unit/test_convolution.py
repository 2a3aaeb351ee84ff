import pytest
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from stylekit.ops.convolution import convolve_reflect


def convolve_directly(x, weight, bias):
    return F.conv2d(F.pad(x, [1] * 4, mode="reflect"), weight, bias)


@pytest.fixture
def layer():
    return torch.randn(112, 96, 3, 3) / 30, torch.randn(112)


@pytest.mark.parametrize("max_pool", [False, True])
@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 10, 7), (2, 2, 2), (1, 5, 600), (1, 300, 9)])
@torch.no_grad()
def test_winograd_equals_the_direct_convolution(layer, shape, max_pool):
    x = torch.randn(shape[0], 96, *shape[1:])
    expected = F.max_pool2d(convolve_directly(x, *layer), 2 if max_pool else 1)
    torch.testing.assert_close(convolve_reflect(x, *layer, max_pool=max_pool), expected, atol=2e-4, rtol=0)


@torch.no_grad()
def test_a_wide_layer_takes_less_than_half_the_multiplications(layer):
    x, counts = torch.randn(1, 96, 32, 32), []
    for convolve in (convolve_reflect, convolve_directly):
        with FlopCounterMode(display=False) as counter:
            convolve(x, *layer)
        counts.append(counter.get_total_flops())
    assert counts[0] < counts[1] / 2


@torch.no_grad()
def test_changed_weights_are_transformed_again(layer):
    x, (weight, bias) = torch.randn(1, 96, 8, 8), layer
    convolve_reflect(x, weight, bias)
    weight.mul_(-1)
    torch.testing.assert_close(convolve_reflect(x, weight, bias), convolve_directly(x, *layer), atol=2e-4, rtol=0)


def test_gradients_reach_the_input_and_the_weights(layer):
    inputs = [x.requires_grad_() for x in (torch.randn(1, 96, 8, 8), *layer)]
    actual, expected = (torch.autograd.grad(f(*inputs).sum(), inputs) for f in (convolve_reflect, convolve_directly))
    torch.testing.assert_close(actual, expected)
