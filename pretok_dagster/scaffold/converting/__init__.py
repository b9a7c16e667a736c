"""A training config of axolotl or LLaMA-Factory to a recipe, for `pretok init --from`."""
