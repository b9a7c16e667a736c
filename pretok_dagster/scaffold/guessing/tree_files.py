"""What the names in a source tree usually mean."""

import re

VENDORED = {
    *("node_modules", "bower_components", "site-packages", "Pods", "Carthage"),
    *("vendor", "vendored", "_vendor", "third_party", "third-party", "thirdparty", "3rdparty"),
}
GENERATED = (
    *("*.min.js", "*.min.css", "*.js.map", "*.css.map", "*_pb2.py", "*_pb2_grpc.py", "*.pb.go", "*.pb.cc", "*.pb.h"),
    *("*.lock", "package-lock.json", "pnpm-lock.yaml", "go.sum", "*.egg-info", "*.svg"),
)
SECRETS = ("*.pem", "*.key", "id_rsa", "id_ecdsa", "id_ed25519", "*.env", "credentials.json")
DATA = ("*.jsonl", "*.ndjson", "*.csv", "*.tsv", "*.parquet", "*.arrow", "*.log")

_CODE = re.compile(
    "adb|asm|bash|bat|c|cc|cjs|clj|cmake|cpp|cs|css|cu|cuh|cxx|d|dart|el|elm|erl|ex|exs|f|f90|fs|go|gradle|groovy|h|hh|"
    "hpp|hs|java|jl|js|jsx|kt|lean|lisp|lua|m|mjs|ml|mli|mm|nim|nix|pas|php|pl|pm|proto|ps1|py|pyi|pyx|r|rb|rkt|rs|s|"
    "scala|scm|scss|sh|sol|sql|sv|svelte|swift|tcl|tf|ts|tsx|v|vb|vhd|vue|zig"
)
_PROSE = re.compile("adoc|htm|html|markdown|md|mdx|org|rst|tex")
_PROJECT_FILE = re.compile(
    r"(.*requirements|constraints|cmakelists|robots).*\.txt"
    r"|(package|composer|[jt]sconfig|deno|manifest)([.-].*)?\.json",
    re.IGNORECASE,
)


def extension_of(name: str) -> str:
    return name.rpartition(".")[2] if "." in name else ""


def is_code(name: str) -> bool:
    return _CODE.fullmatch(extension_of(name).lower()) is not None


def is_prose(name: str) -> bool:
    return _PROSE.fullmatch(extension_of(name).lower()) is not None


def is_project_file(name: str) -> bool:
    """Named like data, but a setting of the project."""
    return _PROJECT_FILE.fullmatch(name) is not None
