"""Choose a style patch (key) for each content patch (query).

Patch indices are (B, 2, rows, columns): for each content patch, the row and column of a style patch. Scores are
(B, rows, columns, style rows, style columns).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from stylekit.ops.image import blur_gaussian, compute_gradients
from stylekit.ops.linalg import disable_autocast
from stylekit.ops.noise import NoiseStream, sample_noise
from stylekit.patches.compositing import PATCH_SIZE, PATCH_STRIDE, make_sine_window

NOISE_SCALE = 0.3  # relative to the descriptors; without noise, a uniform area would repeat one patch
TEMPERATURE, SINKHORN_ITERATIONS = 0.05, 6
EXCLUSION_PENALTY = 1.5
PROPOSAL_STRIDE = 3  # patches between the positions that each propose an offset
SCORE_TOLERANCE = 0.3  # a score further than this below the best is clamped
SMOOTHING_STD = 2.0  # patches
DETAILED_COHERENCE, UNIFORM_COHERENCE = 0.45, 2.0  # weight of the neighbors' agreement, by kind of content
DETAIL_THRESHOLD = 0.12  # the color gradient that separates the two kinds
# With a larger penalty or a lower temperature, one changed assignment propagates across the image.
REPETITION_PENALTY, MEAN_FIELD_TEMPERATURE = 0.14, 1 / 35
MEAN_FIELD_ITERATIONS = 4


@torch.no_grad()
def match_patches(queries: Tensor, keys: Tensor, exclusion_mask: Tensor, seed: Tensor | int = 0) -> Tensor:
    """Return indices that form coherent regions: large ones where the content is uniform, small ones along edges.

    `queries` and `keys` are patch descriptors. `exclusion_mask` is 1 on the style's cells that must not be copied.
    """
    with disable_autocast(queries):
        scores = compute_scores(queries, keys, exclusion_mask, seed)
        gradient = compute_gradients(_pad_by_stride(queries[:, -3:])).square().sum(1).sqrt()
        uniformity = 1 / (1 + (F.avg_pool2d(gradient, PATCH_SIZE, PATCH_STRIDE) / DETAIL_THRESHOLD).square())
        return assign_offsets(scores, DETAILED_COHERENCE + (UNIFORM_COHERENCE - DETAILED_COHERENCE) * uniformity)


def compute_scores(queries: Tensor, keys: Tensor, exclusion_mask: Tensor, seed: Tensor | int) -> Tensor:
    window = (make_sine_window(PATCH_SIZE, queries)[:, None] * make_sine_window(PATCH_SIZE, queries)).flatten()
    window = (window / window.sum())[:, None].expand(-1, queries.shape[1] + 2).flatten()

    def extract_patches(cells: Tensor, stream: NoiseStream) -> Tensor:
        noise = NOISE_SCALE * sample_noise((*cells.shape[2:], 2), seed, stream, cells.device)
        cells = torch.cat([cells.permute(0, 2, 3, 1), noise.expand(len(cells), -1, -1, -1)], 3)
        patches = cells.unfold(1, PATCH_SIZE, PATCH_STRIDE).unfold(2, PATCH_SIZE, PATCH_STRIDE)
        return patches.permute(0, 1, 2, 4, 5, 3).flatten(3)

    queries = extract_patches(_pad_by_stride(queries), NoiseStream.QUERIES) * window
    keys = extract_patches(keys, NoiseStream.KEYS)
    scores = (queries.flatten(1, 2) @ keys.flatten(1, 2).mT).view(*queries.shape[:3], *keys.shape[1:3])
    penalties = compute_sinkhorn_potentials(scores[:, ::2, ::2])
    return scores.sub_(
        (penalties + EXCLUSION_PENALTY * F.avg_pool2d(exclusion_mask, PATCH_SIZE, PATCH_STRIDE))[:, None]
    )


def compute_sinkhorn_potentials(scores: Tensor) -> Tensor:
    """Return a penalty per style patch, (B, 1, H, W), under which all of them are chosen about equally often."""
    matrix = (scores - scores.amax((3, 4), keepdim=True)).flatten(3).flatten(1, 2)
    column_max = matrix.amax(1, keepdim=True)
    kernel = matrix.sub_(column_max).div_(TEMPERATURE).clamp_min_(-30).exp_()
    scaling = torch.ones_like(column_max)
    for _ in range(SINKHORN_ITERATIONS):
        scaling = 1 / ((1 / (scaling @ kernel.mT)) @ kernel)
    return (column_max - TEMPERATURE * scaling.log()).unflatten(2, scores.shape[3:])


def find_best_indices(scores: Tensor) -> Tensor:
    return _unravel_indices(scores.flatten(3).max(3).indices, scores.shape[4])


def propose_offsets(scores: Tensor) -> Tensor:
    """Return (B, 2, P): at every PROPOSAL_STRIDE-th position, the best style-minus-content offset for 5x5 patches."""
    votes = scores.sub(scores.amax((3, 4), keepdim=True) - SCORE_TOLERANCE).clamp_min_(0)
    for _ in range(2):  # the window is separable: vertical, then horizontal
        total = votes[:, 1::PROPOSAL_STRIDE].clone()
        for distance, weight in ((1, 0.7), (2, 0.3)):
            before = votes[:, (1 - distance) % PROPOSAL_STRIDE :: PROPOSAL_STRIDE]
            after = votes[:, 1 + distance :: PROPOSAL_STRIDE]
            count = total.shape[1] - distance + 1
            total[:, distance - 1 :, :, distance:].add_(before[:, :count, :, :-distance], alpha=weight)
            total[:, : after.shape[1], :, :-distance].add_(after[:, :, :, distance:], alpha=weight)
        votes = total.permute(0, 2, 1, 4, 3)
    rows, columns = (torch.arange(1, size, PROPOSAL_STRIDE, device=scores.device) for size in scores.shape[1:3])
    return (find_best_indices(votes) - torch.stack(torch.meshgrid(rows, columns, indexing="ij"))).flatten(2)


def assign_offsets(scores: Tensor, coherence: Tensor) -> Tensor:
    """Choose one proposed offset per position by mean-field inference, and return the patch indices.

    An offset gains `coherence` (B, rows, columns) where the neighbors share it, and loses where another offset already
    copies the same style patch.
    """
    batch_size, _, _, style_height, style_width = scores.shape
    candidates, invalid_penalty = _expand_offsets(propose_offsets(scores), scores)
    unary = scores.flatten(3).gather(3, candidates.permute(0, 2, 3, 1)).permute(0, 3, 1, 2).contiguous()
    unary.sub_(invalid_penalty)
    unary.sub_(unary.amax(1, keepdim=True))
    logits = blur_gaussian(unary.clamp_min(-2 * SCORE_TOLERANCE), SMOOTHING_STD).sub_(invalid_penalty)
    marginals, patch_count = torch.zeros_like(logits), style_height * style_width
    for iteration in range(1, MEAN_FIELD_ITERATIONS + 1):
        marginals.lerp_(_compute_marginals(logits), 0.7 if iteration > 1 else 1)
        usage = marginals.new_zeros(batch_size, patch_count).scatter_add_(
            1, candidates.flatten(1), marginals.flatten(1)
        )
        repetitions = usage.gather(1, candidates.flatten(1)).view_as(marginals).sub_(marginals).clamp_max_(2)
        penalty = REPETITION_PENALTY * iteration / MEAN_FIELD_ITERATIONS * min(1, patch_count / coherence[0].numel())
        logits = unary.addcmul(
            coherence[:, None], blur_gaussian(marginals, SMOOTHING_STD).sub_(repetitions, alpha=penalty)
        )
    return _unravel_indices(candidates.gather(1, logits.max(1, keepdim=True).indices)[:, 0], style_width)


def _expand_offsets(offsets: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return each offset's flat style index at each position, and a penalty where invalid: (B, P, rows, columns)."""
    row_count, column_count, style_height, style_width = scores.shape[1:]
    # A duplicate proposal would split the vote for its offset.
    is_duplicate = (offsets[..., None] == offsets[:, :, None]).all(1).tril(-1).any(2)[..., None, None]
    y = offsets[:, 0, :, None, None] + torch.arange(row_count, device=scores.device)[:, None]
    x = offsets[:, 1, :, None, None] + torch.arange(column_count, device=scores.device)
    clamped_y, clamped_x = y.clamp(0, style_height - 1), x.clamp(0, style_width - 1)
    return clamped_y * style_width + clamped_x, 9.0 * (y != clamped_y) + 99.0 * is_duplicate + 9.0 * (x != clamped_x)


def _compute_marginals(logits: Tensor) -> Tensor:
    """A softmax over the offsets. Its exponents are bounded, since subnormal numbers are slow on a CPU."""
    odds = (logits - logits.amax(1, keepdim=True)).div_(MEAN_FIELD_TEMPERATURE).clamp_min_(-30).exp_()
    return odds.div_(odds.sum(1, keepdim=True))


def _pad_by_stride(cells: Tensor) -> Tensor:
    return F.pad(cells, [PATCH_STRIDE] * 4, mode="replicate")


def _unravel_indices(flat_indices: Tensor, width: int) -> Tensor:
    return torch.stack([flat_indices // width, flat_indices % width], 1)
