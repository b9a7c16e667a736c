# Copyright the Shapes authors.
# SPDX-License-Identifier: MIT


def area(corners):
    """By the shoelace formula."""
    edges = zip(corners, [*corners[1:], corners[0]], strict=True)
    return abs(sum(x1 * y2 - x2 * y1 for (x1, y1), (x2, y2) in edges)) / 2
