"""The chat template that an axolotl config chooses."""

from pathlib import Path

from pretok_dagster.scaffold.converting.axolotl_types import WRITTEN_OUT_TEMPLATES
from pretok_dagster.scaffold.converting.conversion import Conversion
from pretok_dagster.scaffold.converting.settings import Settings

_FALLBACK = "tokenizer_default_fallback_"
_IN_THE_PACKAGE = "utils/chat_templates/templates"
_FOLDERS = (
    ".",
    _IN_THE_PACKAGE,
    *(f"{above}/axolotl/{_IN_THE_PACKAGE}" for above in (".", "src", "lib/python*/site-packages")),
)
"""Where the templates lie: in the given folder, or below axolotl's package, checkout or venv."""
_CHATML = r"""{#- ChatML as axolotl has it, with no tools or reasoning. Written by `pretok init`. #}
{%- for message in messages %}
    {{- "<|im_start|>" + message.role + "\n" + message.content + "<|im_end|>\n" }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- "<|im_start|>assistant\n" }}
{%- endif %}
"""


def choose_template(config: Settings, with_turns: list[Settings], conversion: Conversion) -> None:
    """A recipe has one chat template: that of the first dataset with turns. axolotl adds no token for a template."""
    choices = [_choice(config, dataset) for dataset in with_turns]
    if not choices:
        return
    settings, key, name = choices[0]
    for other in choices[1:]:
        if other[2] != name:
            conversion.leave(other[0], other[1], "A recipe has one chat template, which is the first dataset's.")
    if key == "chat_template_jinja":
        if "{" in name:
            conversion.use_template("chat_template.jinja", name)
        else:
            conversion.tokenizer["chat_template"] = conversion.places.written(name)
    elif name.startswith(_FALLBACK):
        conversion.leave(settings, key, "The tokenizer's own template is used. If it has none, set `chat_template`.")
    elif name == "chatml":
        conversion.use_template("chatml.jinja", _CHATML)
    elif name != "tokenizer_default":
        _copy_template(settings, key, name, conversion)
        if key == "type":
            conversion.leave(settings, key, "A chat template writes the turns, and may trim them or put BOS first.")


def _choice(config: Settings, dataset: Settings) -> tuple[Settings, str, str]:
    """The setting that decides the dataset's template, and its value."""
    if (module := dataset.text("type").partition(".")[0]) in WRITTEN_OUT_TEMPLATES:
        return dataset, "type", module
    for settings in (dataset, config):
        name = settings.text("chat_template")
        if name in ("", "jinja") and (jinja := settings.text("chat_template_jinja")):
            return settings, "chat_template_jinja", jinja
        # axolotl gives the tokenizer the config's template, so that is a dataset's default.
        if name and (name != "tokenizer_default" or settings is config):
            return settings, "chat_template", name
    return config, "chat_template", "tokenizer_default"


def _copy_template(settings: Settings, key: str, name: str, conversion: Conversion) -> None:
    if not (root := conversion.places.templates):
        why = (
            "The tokenizer's own template is used. For axolotl's, run `init` with `--templates PATH`, where PATH is "
            "axolotl's checkout or venv."
        )
        conversion.leave(settings, key, why)
    elif file := _find(root, name):
        conversion.use_template(file.name, file.read_text("utf-8", "replace"))
    else:
        why = f"There is no {name}.jinja in {root}. Give `--templates` axolotl's checkout or venv, or its templates."
        raise settings.refusal(key, why)


def _find(root: Path, name: str) -> Path | None:
    files = (file for folder in _FOLDERS for file in sorted(root.glob(f"{folder}/*.jinja")))
    return next((file for file in files if file.stem == name), None)
