"""Randomness keyed by seed, purpose and block, so that no result depends on scheduling."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, block: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), block])
