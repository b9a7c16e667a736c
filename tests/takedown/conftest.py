import json

import pytest
import yaml
from typer.testing import CliRunner

from pretok_dagster.cli.app import app
from tests.storage.conftest import seaweedfs  # noqa: F401 - a fixture


@pytest.fixture
def block(project):
    def block(*entries):
        """A string stands for an entry with that text. The tests' sources are so small that any share may go."""
        written = [{"text": one} if isinstance(one, str) else one for one in entries]
        (project.folder / "opt-outs.yaml").write_text(yaml.safe_dump(written, default_flow_style=None))
        project.recipe["blocklist"] = "opt-outs.yaml"
        for source in project.recipe["sources"].values():
            source.setdefault("max_dropped", 1)

    return block


@pytest.fixture
def run(project):
    def run(*arguments, status=0):
        project.save()
        result = CliRunner().invoke(app, [*arguments, "-r", str(project.path)], catch_exceptions=bool(status))
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def find(run):
    return lambda *arguments: json.loads(run("find", *arguments, "--json").stdout)
