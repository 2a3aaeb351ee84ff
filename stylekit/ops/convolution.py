"""3x3 convolutions with reflection padding. Zero padding would give distinct features and artifacts at the border.

Wide float32 layers on a CPU use Winograd's F(4x4, 3x3) (Lavin and Gray 2016), which needs a quarter of the
multiplications. It runs in chunks of tiles that stay in the CPU's cache.
"""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from stylekit.ops.linalg import disable_autocast

TILE_SIDE, INPUT_TILE_SIDE = 4, 6
# The geometric mean of a layer's input and output channels. The transforms of a narrower one cost more than they save.
MIN_WINOGRAD_WIDTH = 80
TILES_PER_THREAD = 64  # in a chunk

# B^T, G and A^T of the paper
_INPUT_TRANSFORM = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_WEIGHT_TRANSFORM = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_OUTPUT_TRANSFORM = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
_transformed_weights = WeakTensorKeyDictionary()  # weight -> (its version and address, its transform)


def pad_reflect(features: Tensor) -> Tensor:
    with disable_autocast(features):  # the CPU's autocast would copy to float32 first
        return F.pad(features, (1, 1, 1, 1), mode="reflect")


def convolve_reflect(x: Tensor, weight: Tensor, bias: Tensor, *, max_pool: bool = False) -> Tensor:
    """Return a 3x3 convolution of `x` at the same size, or with `max_pool` its 2x2 maxima."""
    is_traced = torch.is_grad_enabled() or torch.compiler.is_compiling() or weight.is_inference()
    is_float32 = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    # Pooling each chunk saves writing the largest feature maps, which offsets a narrow layer's transform cost.
    is_wide = max_pool or weight.shape[0] * weight.shape[1] >= MIN_WINOGRAD_WIDTH**2
    if x.is_cpu and is_float32 and is_wide and not is_traced:
        return _convolve_winograd(x, weight, bias, max_pool)
    x = F.conv2d(pad_reflect(x), weight, bias)
    return F.max_pool2d(x, 2) if max_pool else x


def _convolve_winograd(x: Tensor, weight: Tensor, bias: Tensor, max_pool: bool) -> Tensor:
    (batch_size, input_width, height, width), output_width = x.shape, len(weight)
    indices, matrices = _compute_tile_indices(batch_size, height, width), _transform_weight(weight)
    (_, row_count, column_count), downscale = indices.shape, 2 if max_pool else 1
    positions, side = x.permute(0, 2, 3, 1).reshape(-1, input_width), TILE_SIDE // downscale
    input_transform, output_transform = x.new_tensor(_INPUT_TRANSFORM), x.new_tensor(_OUTPUT_TRANSFORM)
    result = x.new_empty(row_count, side, column_count, side, output_width)
    step = max(1, TILES_PER_THREAD * torch.get_num_threads() // column_count)
    for chunk_indices, output in zip(indices.split(step, 1), result.split(step), strict=True):
        tiles = _transform_tiles(input_transform, positions.index_select(0, chunk_indices.flatten()))
        products = torch.bmm(tiles.view(len(matrices), -1, input_width), matrices)
        pixels = _transform_tiles(output_transform, products).view(TILE_SIDE, TILE_SIDE, -1, column_count, output_width)
        if max_pool:
            pixels = pixels[::2].maximum(pixels[1::2])
            pixels = pixels[:, ::2].maximum(pixels[:, 1::2])
        torch.add(pixels.permute(2, 0, 3, 1, 4), bias, out=output)
    result = result.view(batch_size, -1, column_count * side, output_width)
    return result[:, : height // downscale, : width // downscale].permute(0, 3, 1, 2)


def _transform_tiles(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Return M d M^T for each tile d, as (m, m, N). `matrix` is (m, n), and `tiles` has the layout (n, n, N)."""
    output_side, input_side = matrix.shape
    columns = (matrix @ tiles.view(input_side, -1)).view(output_side, input_side, -1)
    return torch.bmm(matrix.expand(output_side, -1, -1), columns)


def _transform_weight(weight: Tensor) -> Tensor:
    """Return (36, input channels, output channels). It is kept until `weight` changes or is freed."""
    state = weight._version, weight.data_ptr()
    if _transformed_weights.get(weight, (None,))[0] != state:
        matrices = _transform_tiles(weight.new_tensor(_WEIGHT_TRANSFORM), weight.permute(2, 3, 1, 0).contiguous())
        _transformed_weights[weight] = state, matrices.view(-1, weight.shape[1], len(weight))
    return _transformed_weights[weight][1]


@lru_cache(32)
def _compute_tile_indices(batch_size: int, height: int, width: int) -> Tensor:
    """Return (36, tile rows of the whole batch, tile columns): each tile's flat positions, reflected at the border."""

    def compute_axis(size: int) -> Tensor:
        coordinates = torch.arange(-1, INPUT_TILE_SIDE - 1)[:, None] + torch.arange(0, size, TILE_SIDE)
        return (size - 1 - (size - 1 - coordinates.abs()).abs()).clamp_min(0)

    rows = (compute_axis(height)[:, None] + height * torch.arange(batch_size)[:, None]).flatten(1)
    return (width * rows[:, None, :, None] + compute_axis(width)[:, None]).flatten(0, 1)
