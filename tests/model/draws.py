"""Small projects, and edits of them, for hypothesis to draw.

A project is plain data: its `recipe`, its `files` and its `variables`. hypothesis draws the recipe, and a seed for the
records.
"""

from copy import deepcopy

from hypothesis import assume
from hypothesis import strategies as st

from tests.model.exports import WITHOUT_MASK
from tests.model.inputs import SCORING, TEMPLATE, TRANSFORMS, Writer
from tests.model.sources import PROMPTED

KINDS = ("text", "text", "text", "prompt_completion", "chat", "chat", "pretokenized", *PROMPTED, "preference")


class Drawing:
    """One project while it is drawn. A new key of the recipe is a line in one of its methods."""

    def __init__(self, draw, seed):
        self.draw, self.writer, self.shapes = draw, Writer(seed), {}
        self.recipe = {"tokenizer": {"name": "bytes", "chat_template": "chat.jinja"}}
        self.recipe |= {"sources": {}, "subsets": {}, "evals": {}, "mixtures": {}}
        self.files = {"chat.jinja": TEMPLATE, "clean.py": TRANSFORMS, "blocked.txt": "3"}
        self.files |= {"score.py": SCORING}
        self.entries, self.mixed = {}, set()
        self.variables = {"BLOCKED_SCORES": "4"}

    def one_of(self, *choices):
        return self.draw(st.sampled_from(choices))

    def chance(self, percent):
        return self.one_of(*range(20)) >= 20 - percent // 5

    def sometimes(self, percent, **choices):
        """Each key that many times in a hundred, with one of its values."""
        return {key: self.one_of(*values) for key, values in choices.items() if self.chance(percent)}

    def project(self):
        return deepcopy({"recipe": self.recipe, "files": self.files, "variables": self.variables})

    def source(self, name):
        sources = self.recipe["sources"]
        kind = self.one_of(*KINDS, *[one["kind"] for one in sources.values()] * 5)
        options = {"kind": kind, "files": f"{name}/train", "max_dropped": 1}
        shape = self.shapes[name] = {"kind": kind, "has_turns": False, "frame": None, "mask": None}
        shape["has_subsets"] = self.chance(30)
        if kind in ("text", "prompt_completion"):
            options |= self.sometimes(15, bos=[True, False], eos=[False])
        if kind == "prompt_completion":
            options |= self.sometimes(40, train_on=["all"])
        if kind == "chat":
            shape["has_turns"] = self.chance(60)
            options |= {} if shape["has_turns"] else {"prompt": "prompt", "completion": "completion"}
            options |= self.sometimes(60, train_on=["each", "last", "all"])
        if kind == "pretokenized":
            shape["mask"] = self.one_of(None, "labels", "mask")
            options["tokenized_with"] = "bytes"
        if kind in PROMPTED:
            options |= self.sometimes(50, as_chat=[True])
        if kind == "prompt":
            options |= self.sometimes(70, keep_fields=[["repo"]])
        if kind != "text" and (kind != "pretokenized" or shape["mask"]) and self.chance(35):
            shape["frame"] = self.one_of("instruction", *["system"] * 2 * (kind == "chat" or "as_chat" in options))

        options |= self.sometimes(15, where=[{"lang": ["en"]}, {"score": {"min": 2}}, {"score": {"not": [0, 5]}}])
        options |= self.sometimes(10, take=[9])
        if kind not in ("pretokenized", "prompt") and not shape["frame"]:
            options |= self.sometimes(10, min_chars=[45], max_chars=[215])
        if kind != "prompt":
            options |= self.sometimes(25, max_document_tokens=[470] if shape["frame"] else [48, 64, 150])
        if self.chance(45):
            options |= self.transform(shape)

        for number, count in enumerate(self.one_of([12], [8, 6], [7, 1, 6])):
            count *= 1 + shape["has_subsets"]
            self.files[f"{name}/train/{number}.jsonl"] = self.writer.records(shape, count)
        if self.chance(20):
            options["files"] = {"train": f"{name}/train", "validation": f"{name}/validation"}
            self.files[f"{name}/validation/0.jsonl"] = self.writer.records(shape, 4)
        sources[name] = options
        self.entries[name] = self.subsets(name) if shape["has_subsets"] else [[name]]

    def subsets(self, source):
        """Adds attributes, subsets and groups, and returns the ways in which a mixture may name the source's parts."""
        options, subsets, shape = self.recipe["sources"][source], self.recipe["subsets"], self.shapes[source]
        # The pieces of a record would tie in any value but a function's.
        is_split = "clean.py:split" in options.get("transform", [])
        ranked = self.one_of("edu", "score", *["judged", "judged", "number"] * (not is_split))
        if ranked == "judged":
            self.files["scores.jsonl"] = self.writer.scores()
            options["attributes"] = {ranked: {"files": "scores.jsonl", "by": "id", "field": "value"}}
        elif ranked != "number":
            function = {"function": "score.py:judge", "args": {"salt": source}}
            options["attributes"] = {ranked: function | self.sometimes(40, batch=[5])}
        parent, high, low = source, f"{source}_high", f"{source}_low"
        if self.chance(45):
            has_plain_text = shape["kind"] not in ("pretokenized", "prompt") and not shape["frame"]
            where = self.one_of({"lang": ["en"]}, {ranked: {"min": 15}}, *[{"chars": {"min": 35}}] * has_plain_text)
            subsets[parent := f"{source}_clean"] = {"source": source, "where": where}
        ranges = [{"percentile": [45, 100]}, {"percentile": [self.one_of(0, 10), 45]}]
        conditions = ranges if self.chance(70) else [{"min": 50}, {"max": 50}]
        for name, condition in zip((high, low), conditions, strict=True):
            subsets[name] = {"source": parent, "where": {ranked: condition}}
        grouped = self.one_of(source, parent, high)
        subsets.get(grouped, options)["group_by"] = "shelf"
        groups = [[f"{grouped}:{group}" for group in some] for some in ("*", "*x", "y")]
        return [[high, low], [low, high], [high], [parent], *groups]

    def transform(self, shape):
        field = {"text": "text", "preference": "chosen", "prompt": "prompt"}.get(shape["kind"], "completion")
        has_text = shape["kind"] != "pretokenized" and not shape["has_turns"]
        names = ["drop", "by_file", "by_variable", *(["edit", *["split"] * 3] if has_text else [])]
        chosen = list(dict.fromkeys(self.one_of(*names) for _ in range(self.one_of(1, 2))))
        options = {"transform": [f"clean.py:{name}" for name in chosen]}
        if {"edit", "split"} & set(chosen):
            options["transform_args"] = {"field": field}
        if "by_file" in chosen and self.chance(15):
            options["transform_files"] = ["blocked.txt"]
        return options

    def mixture(self, name, follows):
        sources, mixtures = self.recipe["sources"], self.recipe["mixtures"]
        family = {one: sources[one]["kind"] if sources[one]["kind"] in PROMPTED else "tokens" for one in sources}
        unused = [one for one in sources if one not in self.mixed]
        first = self.one_of(*unused * 3, *sources)
        names = [first, *(one for one in sources if one != first and family[one] == family[first] and self.chance(80))]
        self.mixed.update(names)
        entries = [entry for one in names for entry in self.one_of(*self.entries[one])]
        options = {"sources": entries, "max_dropped": 1}
        if mixtures and self.chance(85):
            after = [list(mixtures)[-1]] if self.chance(70) else list(mixtures)
            options["after"] = [one + follows for one in after]
            if any(isinstance(link, dict) for one in mixtures.values() for link in one.get("after", [])):
                options["after"] = options["after"][-1:]
            elif after == ["main"] and not {"token_budget", "until"} & mixtures["main"].keys() and self.chance(30):
                options["after"] = [{"mixture": "main" + follows, "rows": 2}]
        # Phases that differ in these keys leave a later one nothing to inherit.
        percent = {0: 70, 1: 30, 2: 100}[len(options.get("after", []))]
        options |= self.sometimes(percent, dedup=["exact", "near", "near"])
        options |= self.sometimes(percent if self.recipe["evals"] else 0, decontaminate=[["quiz"]])
        if any(isinstance(sources[one]["files"], str) for one in names):
            options |= self.sometimes(60, validation=[0.2, 0.35])
        options |= self.selection(names, entries, family[first], "after" in options)
        mixtures[name] = options | self.rows(names, family[first])

    def selection(self, names, entries, family, is_later):
        options = self.sometimes(20, shuffle=[False], seed=[1, 2])
        others = self.recipe["mixtures"].values()
        is_used_up = is_later and not all("token_budget" in one for one in others)
        ways = ["list", "list", "weights", "weights", "temperature", "list" if is_used_up else "until"]
        how = self.one_of(*ways) if entries[1:] else "list"
        if how in ("weights", "until"):
            options["sources"] = {entry: self.one_of(1, 2, 3) for entry in entries}
        if how == "temperature":
            options["temperature"] = self.one_of(2, 5)
        if how != "list":
            options |= self.sometimes(35, weight_by=["documents", "trained_tokens"][: 1 if family == "prompt" else 2])
        if how == "until":
            return options | {"until": "all_exhausted"}
        has_frame = any(self.shapes[name]["frame"] for name in names)
        scale = 3 if has_frame else 0.25 if family == "prompt" else 1
        options |= self.sometimes(50, token_budget=[int(tokens * scale * len(names)) for tokens in (260, 400)])
        parts = [entry.partition(":")[0] for entry in entries]
        if how == "weights" and "token_budget" in options and "weight_by" not in options and self.chance(60):
            options["token_budget"] *= 2
            options |= {"when_short": "redistribute", "max_repeats": dict.fromkeys(parts, 20) | {parts[0]: 1}}
        elif "token_budget" in options or (is_later and any("until" in one for one in others)):
            options |= self.sometimes(95, max_repeats=[20, 20, 4, dict.fromkeys(parts, 20)])
        elif is_later:
            options |= self.sometimes(100 if is_used_up else 50, max_repeats=[2, 3, dict.fromkeys(parts, 4)])
        return options

    def rows(self, names, family):
        sources = [self.recipe["sources"][name] for name in names]
        has_frame = any(self.shapes[name]["frame"] for name in names)
        options = self.sometimes(75 if family == "tokens" else 0, layout=["padded", "packed", "packed", "concat"])
        sizes = [32, 100] if options.get("layout") == "concat" else [500, 640] if has_frame else [100, 240, 280]
        options |= self.sometimes(100 if options else 50, sequence_len=sizes)
        if "sequence_len" in options and family != "prompt" and options.get("layout") != "concat":
            options |= self.sometimes(60, overlong=["truncate"])
        formats = ["hf"] if family == "prompt" else ["hf", "llamafactory"]
        if family == "tokens":
            formats += ["olmo", "olmo", *["megatron_bridge"] * 2 * (options.get("layout") == "packed")]
            if all(one["kind"] == "text" or one.get("train_on") == "all" for one in sources):
                formats += WITHOUT_MASK * 2
        elif len({one.get("as_chat") for one in sources}) == 1:
            formats += ["trl"] * 3
        return options | self.sometimes(45, exports=[[name] for name in formats])

    def edit(self):
        """Changes one thing, and returns what it was."""
        name = self.one_of(*self.recipe["sources"])
        own = [path for path in self.files if path.startswith(f"{name}/train/")]
        functions = {one for source in self.recipe["sources"].values() for one in source.get("transform", [])}
        weighted = [one["sources"] for one in self.recipe["mixtures"].values() if isinstance(one["sources"], dict)]
        edits = ["a file comes", "a file changes", *["a file goes"] * (len(own) > 1), *["a weight"] * 2 * any(weighted)]
        edits += ["a function"] * 2 * bool(functions & {"clean.py:edit", "clean.py:drop", "clean.py:split"})
        edits += ["a side file"] * 5 * ("clean.py:by_file" in functions)
        edits += ["a variable"] * 5 * ("clean.py:by_variable" in functions)
        thresholds = [one["where"] for part, one in self.recipe["subsets"].items() if part.endswith("_high")]
        is_scored = any(one.get("attributes", {}).keys() - {"judged"} for one in self.recipe["sources"].values())
        edits += ["a threshold"] * 4 * any(thresholds) + ["a scorer"] * 3 * is_scored
        edits += ["the scores"] * 4 * ("scores.jsonl" in self.files)
        match edit := self.one_of(*edits):
            case "a file comes":
                self.files[f"{name}/train/{self.one_of('00', '9')}.jsonl"] = self.writer.records(self.shapes[name], 5)
            case "a file changes":
                self.files[own[0]][1:3] = self.writer.records(self.shapes[name], 3)
            case "a file goes":
                del self.files[own[1]]
            case "a weight":
                weighted[0][next(iter(weighted[0]))] += 2
            case "a function":
                changed = TRANSFORMS.replace("edited1", "edited2").replace("== 9", "== 8").replace("> 30", "> 46")
                self.files["clean.py"] = changed
            case "a side file":
                self.files["blocked.txt"] = "67"
            case "a variable":
                self.variables["BLOCKED_SCORES"] = "27"
            case "a threshold":
                ((ranked, condition),) = thresholds[0].items()
                thresholds[0][ranked] = {"min": 60} if "min" in condition else {"percentile": [55, 95]}
            case "a scorer":
                self.files["score.py"] = SCORING.replace("salt, 1,", "salt, 2,")
            case "the scores":
                self.files["scores.jsonl"] = self.writer.scores()
        return edit


@st.composite
def cases(draw):
    """A project, and what each of its edits makes of it."""
    seed = draw(st.sampled_from(range(2**32)))
    drawing = Drawing(draw, seed)
    edit_count = drawing.one_of(0, 0, 0, 1, 1, 2)
    is_pinned = drawing.chance(35)
    for name in "abc"[: drawing.one_of(1, 2, 2, 2, 3)]:
        drawing.source(name)
    if drawing.chance(35):
        drawing.files["quiz/0.jsonl"] = drawing.writer.quiz
        drawing.recipe["evals"]["quiz"] = {"kind": "prompt_completion", "files": "quiz", "sequence_len": 64}
        drawing.recipe["evals"]["quiz"] |= drawing.sometimes(40, prompt_template=["Question: {{ prompt }}\nSay:"])
    if drawing.chance(25):
        drawing.recipe["blocklist"] = "opt-outs.yaml"
        drawing.files["opt-outs.yaml"] = drawing.writer.blocklist()
    for name in ("main", "anneal", "last")[: drawing.one_of(1, 2, 2, 2, 3)]:
        drawing.mixture(name, "" if is_pinned or not edit_count else "@latest")
    case = {"seed": seed, "adds_bos": drawing.chance(30), "projects": [drawing.project()], "edits": []}
    case["is_pinned"] = is_pinned
    if edit_count:
        case["edits"] = [drawing.edit() for _ in range(edit_count)]
        case["projects"].append(drawing.project())
    # hypothesis begins with cases that take the first of nearly every choice, and a build costs too much for those.
    assume(drawing.one_of(*range(20)))
    return case
