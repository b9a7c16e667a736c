import shutil

import dagster as dg
import pytest

from tests.orchestration.deployment import Deployment


@pytest.fixture
def web(project):
    """A source `web` of two files, and a mixture `mix` of it. Gives the source's folder."""
    project.source("web", ["one", "two"])
    project.write("web/1.jsonl", ["three"])
    project.mixture("mix", ["web"], shuffle=False)
    return project.folder / "web"


@pytest.fixture
def deployment(project, web):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Deployment(project, instance)


@pytest.fixture(scope="session")
def empty_home(tmp_path_factory):
    """Creating Dagster's databases takes far longer than copying them."""
    (home := tmp_path_factory.mktemp("home")).joinpath("dagster.yaml").write_text("telemetry: {enabled: false}")
    with dg.DagsterInstance.local_temp(str(home)):
        return home


@pytest.fixture
def home(empty_home, tmp_path_factory):
    return shutil.copytree(empty_home, tmp_path_factory.mktemp("home"), dirs_exist_ok=True)


@pytest.fixture
def lasting(deployment, home):
    """The same with a history on disk, without which Dagster gives a schedule none."""
    with dg.DagsterInstance.local_temp(str(home)) as instance:
        yield Deployment(deployment.project, instance)


@pytest.fixture
def ui(project, web, home):
    """The project as `pretok ui` serves it, with a sensor, and with files that have settled."""
    from tests.orchestration.in_process import SETTLE, Dagster, age

    project.recipe |= {"watch": True, "settle": SETTLE}
    age(*web.iterdir())
    with Dagster(project, home) as dagster:
        yield dagster


@pytest.fixture
def cleaned(ui, project):
    """Gives `web` a transform that writes its text in capitals, and gives that file."""
    (file := project.folder / "clean.py").write_text(
        'def clean(record):\n    return {"text": record["text"].upper()}\n'
    )
    project.recipe["sources"]["web"]["transform"] = "clean.py:clean"
    ui.save()
    return file
