"""The sample styles and photos. CREDITS.md gives their sources and licences."""

from pathlib import Path
from typing import NamedTuple


class Sample(NamedTuple):
    title: str
    credit: str
    path: Path


class Blend(NamedTuple):
    title: str
    weights: dict[str, int]  # by style name; they sum to 100
    path: Path  # a small result of this blend


def _make_samples(directory: str, entries: dict[str, tuple[str, str]]) -> dict[str, Sample]:
    return {name: Sample(*entry, Path(__file__).parent / directory / f"{name}.jpg") for name, entry in entries.items()}


STYLES = _make_samples(
    "styles",
    {
        "starry-night": ("The Starry Night", "Vincent van Gogh, 1889, public domain"),
        "great-wave": ("The Great Wave", "Katsushika Hokusai, about 1831, public domain"),
        "watercolor": ("Watercolor", "generated, CC0"),
        "comic": ("Comic", "generated, CC0"),
        "stained-glass": ("Stained glass", "generated, CC0"),
        "pencil": ("Pencil", "generated after Rachel Michetti, CC0"),
        "palette-knife": ("Palette knife", "generated, CC0"),
        "oil-portrait": ("Oil portrait", "Berthe Morisot, Self-Portrait, 1885, public domain"),
        "pop-art": ("Pop art", "generated, CC0"),
        "linocut": ("Linocut", "generated, CC0"),
        "ink-wash": ("Ink wash", "generated, CC0"),
        "cubist": ("Cubist", "generated, CC0"),
        "cafe-terrace": ("Café Terrace", "Vincent van Gogh, 1888, public domain"),
        "composition-viii": ("Composition VIII", "Wassily Kandinsky, 1923, public domain"),
        "pointillism": ("Pointillism", "generated, CC0"),
        "neon": ("Neon", "generated, CC0"),
        "sunset-oils": ("Sunset oils", "generated, CC0"),
        "poppies": ("Poppies", "Katsushika Hokusai, about 1833, public domain"),
        "summertime": ("Summertime", "Mary Cassatt, 1894, public domain"),
        "mosaic": ("Mosaic", "generated, CC0"),
        "auvers": ("Street in Auvers", "Vincent van Gogh, 1890, public domain"),
        "ejiri": ("Ejiri", "Katsushika Hokusai, about 1832, public domain"),
        "reading": ("Reading", "Berthe Morisot, public domain"),
        "moulin": ("Moulin de la Galette", "Pierre-Auguste Renoir, 1876, public domain"),
        "road-to-work": ("Painter on the Road", "Vincent van Gogh, 1888, public domain"),
        "ducks": ("Ducks", "Goyō Hashiguchi, public domain"),
        "ink-fish": ("Mackerel and Prawns", "Utagawa Hiroshige, about 1840, public domain"),
    },
)
PHOTOS = _make_samples(
    "photos",
    {
        "cat": ("Cat", "Stefan van der Walt, CC0"),
        "landscape": ("Mountains", "Aitzol Berasategi, CC BY 4.0"),
        "portrait": ("Portrait", "Ruby Mizrahi / Wikimedia Foundation, CC BY-SA 3.0"),
        "street": ("Street", "Budgie Desktop Developers, CC0"),
        "astronaut": ("Astronaut", "NASA, public domain"),
        "coffee": ("Coffee", "Rachel Michetti, CC0"),
        "rocket": ("Rocket", "SpaceX, public domain"),
    },
)
BLENDS = {
    name: Blend(title, weights, Path(__file__).parent / "blends" / f"{name}.jpg")
    for name, (title, weights) in {
        "night-tide": ("Night tide", {"starry-night": 50, "great-wave": 50}),
        "cathedral": ("Cathedral", {"stained-glass": 50, "cafe-terrace": 50}),
        "ink-and-color": ("Ink and color", {"watercolor": 60, "ink-wash": 40}),
        "pulp-poster": ("Pulp poster", {"comic": 60, "pop-art": 40}),
        "carved-wave": ("Carved wave", {"linocut": 50, "great-wave": 50}),
        "electric-night": ("Electric night", {"neon": 55, "starry-night": 45}),
        "golden-hour": ("Golden hour", {"pointillism": 55, "palette-knife": 45}),
        "bauhaus": ("Bauhaus", {"cubist": 55, "composition-viii": 45}),
    }.items()
}
