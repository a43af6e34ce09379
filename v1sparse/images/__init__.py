"""Read images, whiten them and draw patches from them."""

from .collection import Images
from .loaders import load_images, load_movies, load_stereo, reopen
from .patches import PatchBlock, cut_grid, standardise
from .preprocessing import Preprocessing
from .sampler import Sampler
from .stream import ImageStream, WhitenedImage, iter_images
from .whitening import dewhiten, filter_gain, whiten

__all__ = [
    "ImageStream",
    "Images",
    "PatchBlock",
    "Preprocessing",
    "Sampler",
    "WhitenedImage",
    "cut_grid",
    "dewhiten",
    "filter_gain",
    "iter_images",
    "load_images",
    "load_movies",
    "load_stereo",
    "reopen",
    "standardise",
    "whiten",
]
