"""Each phase of USAesA against the paper's equations, and the codebook."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from stylekit.models.aesstyler.codebook import Codebook, CodebookConfig
from stylekit.models.aesstyler.usaesa import (
    USAesA,
    apply_parameter_free_attention,
    compute_attention_moments,
    normalize_instance,
)
from tests.unit.conftest import build_aesstyler, perturb_parameters

WIDTH, STACK, AESTHETIC, AESTHETIC_STACK = 6, 10, 4, 7


@pytest.fixture(autouse=True)
def disable_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def attention():
    return perturb_parameters(USAesA(WIDTH, STACK, AESTHETIC, AESTHETIC_STACK), 0.15)


def sample_maps(*widths, positions=12):
    return [torch.randn(1, positions, width) for width in widths]


def convert_to_map(positions, height=3):
    return positions.unflatten(1, (height, -1)).permute(0, 3, 1, 2)


def compute_reference_moments(query, key, value):
    weights = torch.softmax(query @ key.mT / query.shape[2] ** 0.5, dim=2)
    mean = weights @ value
    return mean, (weights @ (value * value) - mean * mean).sqrt()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


def test_phase_1_is_equations_3_to_6(attention):
    u_stack, u, a_stack, a = sample_maps(AESTHETIC_STACK, AESTHETIC, AESTHETIC_STACK, AESTHETIC)
    query, key = attention.f_u(normalize_instance(u_stack)), attention.f_a1(normalize_instance(a_stack))
    mean, std = compute_reference_moments(query, key, attention.f_a2(a))
    assert_close(attention.enhance_aesthetic_features(u_stack, u, a_stack, a), std * u + mean)


def test_phase_2_is_equations_7_and_8(attention):
    a_stack, ua, s_stack, s = sample_maps(AESTHETIC_STACK, AESTHETIC, STACK, WIDTH)
    query, key = attention.f_a3(normalize_instance(a_stack)), attention.f_s1(s_stack)
    mean, std = compute_reference_moments(query, key, attention.f_s2(s))
    assert_close(attention.guide_style_features(a_stack, ua, s_stack, s), std * attention.f_ua(ua) + mean)


def test_phase_3_is_equations_9_and_10(attention):
    (c_stack, c), (s_stack, s, guided) = sample_maps(STACK, WIDTH, positions=30), sample_maps(STACK, WIDTH, WIDTH)
    mean, std = compute_reference_moments(attention.f_c(c_stack), attention.f_s3(s_stack), attention.f_s4(s) + guided)
    actual = attention(convert_to_map(c_stack), convert_to_map(normalize_instance(c)), s_stack, s, guided)
    assert_close(actual, convert_to_map(std * normalize_instance(c) + mean))


def test_a_smaller_content_stack_gives_interpolated_moments():
    c_stack, s_stack, s = sample_maps(STACK, STACK, WIDTH)
    small, large = (
        apply_parameter_free_attention(convert_to_map(c_stack), torch.ones(1, WIDTH, *size), s_stack, s)
        for size in ((3, 4), (6, 8))
    )
    assert_close(large, torch.nn.functional.interpolate(small, scale_factor=2, mode="bilinear"))


def test_initial_attention_is_parameter_free():
    attention, inputs = USAesA(WIDTH, STACK, AESTHETIC, AESTHETIC_STACK), sample_maps(STACK, WIDTH, STACK, WIDTH)
    inputs[:2] = map(convert_to_map, inputs[:2])
    assert_close(attention(*inputs, attention.f_as(*sample_maps(WIDTH))), apply_parameter_free_attention(*inputs))


def test_variance_stays_positive_in_bfloat16():
    query, key = (30 * x.bfloat16() for x in sample_maps(8, 8))
    _, std = compute_attention_moments(query, key, 100 + sample_maps(8)[0].bfloat16())
    assert std.isfinite().all() and (std > 0).all()


def test_codebook_returns_the_entry_with_the_highest_cosine():
    codebook = Codebook(CodebookConfig(entries=20))
    keys, values = torch.randn(codebook.keys.shape), torch.randn(codebook.values.shape)
    codebook.set_entries(keys, values)
    queries = 5 * (keys[[3, 17]] + torch.randn(2, keys.shape[1]))
    assert F.cosine_similarity(queries[:, None], keys[None], dim=2).argmax(1).tolist() == [3, 17]
    torch.testing.assert_close(torch.cat(codebook(queries), 1), values[[3, 17]], atol=0.03, rtol=0)


@pytest.mark.parametrize(("universal", "specific"), [(True, True), (False, True), (True, False), (False, False)])
def test_ablation_settings_disconnect_their_inputs(universal, specific):
    model, image = build_aesstyler(universal=universal, specific=specific), torch.rand(1, 3, 32, 32)
    content, statistics = model.encode_content(image), model.encode_style(image).statistics

    def affects_code(field):
        changed = replace(statistics, **{field: [torch.randn_like(x) for x in getattr(statistics, field)]})
        codes = (model.compute_code(content, model.embed_style(x), torch.ones(1)) for x in (statistics, changed))
        return not torch.equal(*(code.quarter for code in codes))

    assert (affects_code("specific"), affects_code("universal")) == (specific, universal)
