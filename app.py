"""Serves the page. Takes the options of `stylekit app`."""

import sys

import spaces  # noqa: F401 - ZeroGPU must patch torch before anything touches CUDA

from stylekit.cli import main

if __name__ == "__main__":
    sys.exit(main(["app", *sys.argv[1:]]))
