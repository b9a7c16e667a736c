"""What public datasets call their fields. Names are as `plain` spells them, the likeliest first."""

import re

IDS = ("input_ids", "token_ids", "tokens", "ids")
TURNS = ("messages", "conversations", "conversation", "contents")
TEXTS = ("text", "content", "contents", "raw_content")
PROMPTS = ("instruction", "prompt", "question", "problem", "query", "input", "inputs")
REPLIES = ("completion", "output", "response", "reply")
RESULTS = ("solution", "answer", "canonical_solution", "target", "targets")
"""After a prompt of text, these are replies. After turns, they are what a reward function checks replies against."""
CHOSEN = ("chosen", "chosen_response", "response_chosen", "chosen_messages", "preferred_output", "preferred")
REJECTED = (
    *("rejected", "rejected_response", "response_rejected", "rejected_messages"),
    *("non_preferred_output", "dispreferred"),
)
CONTEXTS = (
    *("context", "contexts", "passage", "paragraph", "story", "article", "document"),
    *("schema", "sql_context", "starter_code", "definition"),
)
SYSTEMS = ("system", "system_prompt", "system_message", "system_instruction", "systeminstruction", "sys_prompt")
TOOLS = ("tools", "functions")
REASONINGS = (
    *("reasoning_content", "reasoning", "thinking", "think", "thought", "thoughts", "rationale"),
    *("chain_of_thought", "cot", "complex_cot", "reasoning_trace"),
)
LABELS = ("label", "kto_tag")
VERDICTS = (
    *LABELS,
    *("desirable", "is_desirable", "correct", "is_correct", "is_good", "thumbs_up", "passed", "accepted"),
    *("is_accepted", "is_chosen", "train", "trainable", "training", "weight", "loss", "loss_weight"),
)
"""True for a reply to train on."""
OBJECTIONS = ("is_rejected", "is_bad", "undesirable", "incorrect", "is_incorrect")
SCORES = ("score", "rating", "reward", "helpfulness", "correctness", "quality", "safe", "toxic", "verified")
CHOICES = (
    "choices",
    "options",
    "endings",
    "candidates",
    "answer_choices",
    "a",
    "option_a",
    "option1",
    "opa",
    "choice1",
)
MEDIA = ("image", "images", "audio", "audios", "video", "videos")
CHECKS = ("truth", "reward", "test", "tests", "verification", "verifier", "reference", "gold", "expected", "extra")
"""Words in the names of fields by which a reward function checks a reply."""
SPLIT = "split"


def plain(field: str) -> str:
    """In lower case, with `_` between the words of each step."""
    return ".".join("_".join(re.findall(r"[^\W_]+", step)) for step in field.lower().split("."))


def last_step(field: str) -> str:
    return plain(field.rpartition(".")[2])


def has_word(field: str, words: tuple[str, ...]) -> bool:
    return not set(last_step(field).split("_")).isdisjoint(words)


def listed(fields: list[str]) -> str:
    return ", ".join(f"`{field}`" for field in fields)
