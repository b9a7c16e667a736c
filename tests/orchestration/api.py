"""What a person does and sees in the UI, as the GraphQL that the UI sends. A subclass says where it is sent."""

import re
from contextlib import closing

from pretok_dagster import load_recipe
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.orchestration.names import asset_key
from pretok_dagster.planning.plan import plan

REPOSITORY = {"repositoryName": "__repository__", "repositoryLocationName": "pretok_dagster.definitions"}
FINISHED = ("SUCCESS", "FAILURE", "CANCELED")

_LAUNCHED = "__typename ... on LaunchRunSuccess { run { id } } ... on PythonError { message stack }"
_NO_DEFINITIONS = re.compile("code server is in an error state|Unable to reach the user code server")


def path_of(name):
    return {"path": ["pretok", name]}


def planned(project):
    """The assets for which `pretok plan` lists work."""
    with closing(Workspace(load_recipe(project.path))) as workspace:
        return {asset_key(intent.step).path[-1] for intent in plan(workspace) if intent.action != "keep"}


class Api:
    def ask(self, query, **variables):
        """The one field that the query has."""
        raise NotImplementedError

    def launch(self, *names, job=None):
        """Materialize those assets or, with none, the whole of `refresh`. Gives the run's id."""
        selector = {**REPOSITORY, "jobName": job or ("__ASSET_JOB" if names else "refresh")}
        if names:
            selector["assetSelection"] = list(map(path_of, names))
        query = f"mutation($p: ExecutionParams!) {{ launchRun(executionParams: $p) {{ {_LAUNCHED} }} }}"
        return _run_id(self.ask(query, p={"selector": selector}))

    def launch_again(self, run_id, strategy):
        query = f"mutation($p: ReexecutionParams!) {{ launchRunReexecution(reexecutionParams: $p) {{ {_LAUNCHED} }} }}"
        return _run_id(self.ask(query, p={"parentRunId": run_id, "strategy": strategy, "useParentRunTags": True}))

    def launch_backfill(self, partitions, names=("web_shards",)):
        query = """mutation($p: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $p) {
            ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""
        answer = self.ask(query, p={"assetSelection": list(map(path_of, names)), "partitionNames": list(partitions)})
        assert "backfillId" in answer, answer
        return answer["backfillId"]

    def cancel(self, run_id):
        self.ask("mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=run_id)

    def cancel_backfill(self, backfill_id):
        self.ask("mutation($id: String!) { cancelPartitionBackfill(backfillId: $id) { __typename } }", id=backfill_id)

    def runs(self):
        """Oldest first, each with its `id`, `status` and `tags`."""
        found = self.ask("{ runsOrError { ... on Runs { results { id status tags { key value } } } } }")["results"]
        return [run | {"tags": {tag["key"]: tag["value"] for tag in run["tags"]}} for run in reversed(found)]

    def status(self, run_id):
        return self._run(run_id, "status")["status"]

    def log(self, run_id):
        """The run's messages and errors, as one text."""
        fields = "... on MessageEvent { message } ... on ErrorEvent { error { message causes { message } } }"
        events = self._run(run_id, f"eventConnection {{ events {{ {fields} }} }}")["eventConnection"]["events"]
        errors = [event["error"] for event in events if event.get("error")]
        said = [*events, *errors, *(cause for error in errors for cause in error["causes"])]
        return "\n".join(one["message"] for one in said)

    def partitions_reported(self, run_id):
        events = self._run(run_id, "assetMaterializations { partition }")["assetMaterializations"]
        return [event["partition"] for event in events if event["partition"]]

    def backfills(self):
        """Oldest first, each with its `status`."""
        query = "{ partitionBackfillsOrError { ... on PartitionBackfills { results { id status } } } }"
        return self.ask(query)["results"][::-1]

    def backfill_counts(self, backfill_id):
        """How many partitions its page shows as materialized, and of how many."""
        query = """query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill {
            assetBackfillData { assetBackfillStatuses { ... on AssetPartitionsStatusCounts {
            numPartitionsMaterialized numPartitionsTargeted } } } } } }"""
        (counts,) = filter(None, self.ask(query, id=backfill_id)["assetBackfillData"]["assetBackfillStatuses"])
        return counts["numPartitionsMaterialized"], counts["numPartitionsTargeted"]

    def partitions(self, name="web_shards"):
        """Each partition's colour: green, red, or grey for missing. One that is in progress is blue."""
        statuses = "... on DefaultPartitionStatuses { materializedPartitions failedPartitions materializingPartitions }"
        node = self.asset(name, f"partitionKeys assetPartitionStatuses {{ {statuses} }}")
        colours = dict.fromkeys(node["partitionKeys"], "grey")
        for colour, keys in zip(("green", "red", "blue"), node["assetPartitionStatuses"].values(), strict=True):
            colours |= {key: colour for key in keys if key in colours}
        return colours

    def checks(self, name):
        """Each check's status, and whether it is called blocking."""
        fields = "name blocking executionForLatestMaterialization { status }"
        checks = self.asset(name, f"assetChecksOrError {{ ... on AssetChecks {{ checks {{ {fields} }} }} }}")
        return {
            check["name"]: (check["executionForLatestMaterialization"]["status"], check["blocking"])
            for check in checks["assetChecksOrError"]["checks"]
        }

    def not_fresh(self):
        nodes = self.ask("{ assetNodes { assetKey { path } staleStatus } }")
        return sorted(node["assetKey"]["path"][-1] for node in nodes if node["staleStatus"] != "FRESH")

    def stale(self):
        """What the UI shows as unsynced or never materialized, less the shards, which have no flag of their own."""
        return {name for name in self.not_fresh() if not name.endswith("_shards")}

    def red(self):
        """The unpartitioned assets whose last run failed before it materialized them."""
        keys = [node["assetKey"] for node in self.ask("{ assetNodes { assetKey { path } } }")]
        query = """query($keys: [AssetKeyInput!]!) { assetsLatestInfo(assetKeys: $keys) {
            assetKey { path } latestRun { id status endTime } latestMaterialization { runId timestamp } } }"""
        return {
            name
            for info in self.ask(query, keys=keys)
            if not (name := info["assetKey"]["path"][-1]).endswith("_shards")
            and (run := info["latestRun"])
            and run["status"] == "FAILURE"
            and not _is_as_recent(info["latestMaterialization"], run)
        }

    def launch_steps(self, run_id, steps):
        """As "Selected step" does, or "From selected" if `steps` has those that follow too."""
        selections = "assetSelection { path } assetCheckSelection { name assetKey { path } }"
        run = self._run(run_id, f"jobName rootRunId {selections} tags {{ key value }}")
        selector = {**REPOSITORY, **{key: run[key] for key in ("jobName", "assetSelection", "assetCheckSelection")}}
        tags = [tag for tag in run["tags"] if not tag["key"].startswith((".dagster/", "dagster/"))]
        metadata = {"parentRunId": run_id, "rootRunId": run["rootRunId"] or run_id, "tags": tags}
        query = f"mutation($p: ExecutionParams!) {{ launchRunReexecution(executionParams: $p) {{ {_LAUNCHED} }} }}"
        keys = [f"pretok__{step}" for step in steps]
        return _run_id(self.ask(query, p={"selector": selector, "stepKeys": keys, "executionMetadata": metadata}))

    def skip_reasons(self):
        """Of the sensor's ticks, newest first. None for a tick that asked for a run.

        A tick that falls while the recipe is broken, or while Dagster swaps its code server, never reaches the sensor.
        """
        query = """query($s: SensorSelector!) { sensorOrError(sensorSelector: $s) {
            ... on Sensor { sensorState { ticks(limit: 20, statuses: [SKIPPED, SUCCESS, FAILURE]) {
            skipReason error { message causes { message } } } } } } }"""
        ticks = self.ask(query, s={**REPOSITORY, "sensorName": "pretok_watch"})["sensorState"]["ticks"]
        ticks = [tick for tick in ticks if not _NO_DEFINITIONS.search(str(tick["error"]))]
        assert not any(tick["error"] for tick in ticks), ticks
        return [tick["skipReason"] for tick in ticks]

    def asset(self, name, fields):
        query = (
            f"query($key: AssetKeyInput!) {{ assetNodeOrError(assetKey: $key) {{ ... on AssetNode {{ {fields} }} }} }}"
        )
        return self.ask(query, key=path_of(name))

    def _run(self, run_id, fields):
        return self.ask(f"query($id: ID!) {{ runOrError(runId: $id) {{ ... on Run {{ {fields} }} }} }}", id=run_id)


def _is_as_recent(made, run):
    return made and (made["runId"] == run["id"] or int(made["timestamp"]) > 1000 * run["endTime"])


def _run_id(answer):
    assert "run" in answer, answer
    return answer["run"]["id"]
