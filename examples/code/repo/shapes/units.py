# Generated from units.csv. DO NOT EDIT.
METRES = {"inch": 0.0254, "foot": 0.3048, "yard": 0.9144}
