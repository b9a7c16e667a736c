import os
import pickle

import pytest
from hypothesis import HealthCheck, Phase, settings

os.environ.update(AWS_EC2_METADATA_DISABLED="true", HF_HUB_DISABLE_TELEMETRY="1", TOKENIZERS_PARALLELISM="false")
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "false"
for inherited in ("DAGSTER_HOME", "PRETOK_RECIPE"):
    os.environ.pop(inherited, None)

# Shrinking a failure can take many minutes where each example is a build. `--hypothesis-profile=default` does it.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def tokenizers_load_once():
    """A new process for each test's tokenizer would take most of the suite's time. Command-line tests start one."""
    results = {}

    def in_this_process(function, *arguments):
        if (call := pickle.dumps((function, arguments))) not in results:
            results[call] = function(*arguments)
        return results[call]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "pretok_dagster.steps.tokenizer.begin_in_subprocess", lambda *call: lambda: in_this_process(*call)
        )
        patch.setattr("pretok_dagster.steps.tokenized_with.in_subprocess", in_this_process)
        yield


@pytest.fixture(scope="session", autouse=True)
def small_jobs_use_the_fast_engine():
    """Or few tests would reach it. On the command line they go to the reference, as a user's do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pretok_dagster.building.sharding._LITTLE_BYTES", 0)
        yield


@pytest.fixture
def project(tmp_path):
    from tests.project import Project

    return Project(tmp_path)
