# Copyright the Shapes authors.
# SPDX-License-Identifier: MIT

import math


def area(radius):
    return math.pi * radius**2


def circumference(radius):
    return 2 * math.pi * radius
