"""Seeded orders. Item `n` of an order has the `n`th key of a stream, so any task can work out the keys of its own."""

import numpy as np
import xxhash


def random_keys(seed: int, purpose: str, first: int, count: int) -> np.ndarray:
    """Each purpose has its own stream. NumPy promises stable raw bits across releases, but no stable `permutation`."""
    bits = np.random.PCG64([seed, xxhash.xxh3_64_intdigest(purpose.encode())])
    return bits.advance(first).random_raw(count)


def permutation(count: int, seed: int, purpose: str) -> np.ndarray:
    return np.argsort(random_keys(seed, purpose, 0, count), kind="stable")


def order_by(keys: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Equal keys are so rare that the slower sort on both is kept for when there are some."""
    order = np.argsort(keys)
    return np.lexsort((positions, keys)) if (np.diff(keys[order]) == 0).any() else order
