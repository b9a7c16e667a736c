"""A new bucket behind a proxy, and a project whose sources and store are in it."""

import io
import uuid

import pyarrow.parquet as pq
import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends

from tests.storage.servers import KEY, SECRET, client_of

MOTO = pytest.param(("moto", 0), id="moto")
SEAWEEDFS = pytest.param(("seaweedfs", 0), id="seaweedfs", marks=pytest.mark.cluster)
FAILING = pytest.param(("seaweedfs", 0.1), id="seaweedfs-failing", marks=pytest.mark.cluster)
on_failing_seaweedfs_only = pytest.mark.parametrize("bucket", [FAILING], indirect=True)
"""For a test that is too slow to run on each."""


class Bucket:
    """Its methods use neither pretok nor the proxy, so they never fail and are never counted."""

    def __init__(self, proxy):
        self.proxy = proxy
        self.name = uuid.uuid4().hex
        self.url = f"s3://{self.name}"
        self.storage_options = {"s3": {"endpoint_url": proxy.url, "key": KEY, "secret": SECRET}}
        self.client = client_of(proxy.port)
        self.client.create_bucket(Bucket=self.name)

    def put(self, files):
        in_moto = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        for key, data in files.items():
            if self.name in in_moto.buckets:
                in_moto.put_object(self.name, key, data)  # many times as fast as a request to it
            else:
                self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def listed(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [found["Key"] for page in pages for found in page.get("Contents", [])]

    def files(self, url):
        """The bytes of all that is below a folder, by the path from there."""
        prefix = url.removeprefix(f"{self.url}/") + "/"
        return {key.removeprefix(prefix): self.get(key) for key in self.listed(prefix)}

    def rows(self, url, split="train"):
        parts = self.files(f"{url}/{split}")
        return [row for name in sorted(parts) for row in pq.read_table(io.BytesIO(parts[name])).to_pylist()]

    def take_over(self, project):
        """Uploads the project's sources and evals to `in/`, and makes its recipe use them and a store here."""

        def upload(name):
            files = [path] if (path := project.folder / name).is_file() else path.iterdir()
            self.put({f"in/{file.relative_to(project.folder)}": file.read_bytes() for file in files})
            return f"{self.url}/in/{name}"

        for source in (*project.recipe["sources"].values(), *project.recipe["evals"].values()):
            files = source["files"]
            is_split = isinstance(files, dict)
            source["files"] = {split: upload(name) for split, name in files.items()} if is_split else upload(files)
        project.recipe.setdefault("name", "pretok")
        project.recipe.update(store=f"{self.url}/store", storage_options=self.storage_options)
