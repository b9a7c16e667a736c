# Copyright the Shapes authors.
# SPDX-License-Identifier: MIT


def bounds(points):
    """The smallest upright rectangle that holds all the points."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
