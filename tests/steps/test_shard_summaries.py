import pickle

from pretok_dagster.building.sharding import Sharder
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.output_manifests import entries_of
from tests.project import TINY


def test_the_coordinator_holds_and_lists_no_more_than_one_shard_of_parts(project, monkeypatch):
    project.source("web", ["small"])
    project.write("web/1.jsonl", ["large " * 50] * 30)
    built, listed, sizes = project.build(sizes=TINY), [], Folder.sizes
    monkeypatch.setattr(Folder, "sizes", lambda folder: listed.append(sizes(folder)) or listed[-1])
    with Workspace(project.save()) as workspace:
        small, large = (
            Sharder(workspace, "web", built["tokenizer"]).ensure(entries_of(built["web.raw"])).shards.values()
        )
    assert large.ledger.documents.out == 30
    assert len(pickle.dumps(large)) < 1.2 * len(pickle.dumps(small))
    assert [sum(name.endswith("shard.json") for name in names) for names in listed] == [1, 1]
