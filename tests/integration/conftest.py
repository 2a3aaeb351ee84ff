import pytest

from stylekit.api import get_default_pipeline
from stylekit.runtime import CUDA_BATCH_SIZE
from stylekit.stylizer import Stylizer
from tests.support import FAST_MODEL


@pytest.fixture
def batch_sizes(monkeypatch):
    """Make the default runtime form batches as on a GPU, and return the list of their sizes so far."""
    sizes, stylize_images = [], Stylizer.stylize_images

    def record_size(self, sources, look):
        sizes.append(len(sources))
        return stylize_images(self, sources, look)

    monkeypatch.setattr(get_default_pipeline(FAST_MODEL).runtime, "batch_size", CUDA_BATCH_SIZE)
    monkeypatch.setattr(Stylizer, "stylize_images", record_size)
    return sizes
