"""The requests that reading a dataset on the Hub takes. The Hub rations those to its API far more than downloads."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from pretok_dagster.io.location import Location
from pretok_dagster.io.retries import with_retries

_PREFIX = "hf://datasets/"
_SILENCE_SECONDS = 60


class RepositoryFile(BaseModel):
    """`blob` is Git's hash of the content or, for a large file, of the pointer to it."""

    path: str
    size: int
    blob: str


class Snapshot(NamedTuple):
    """A dataset at one commit. `options` are the recipe's `storage_options.hf`."""

    dataset: str
    commit: str
    options: Mapping[str, Any]

    @classmethod
    @with_retries
    def of_revision(cls, dataset: str, revision: str | None, options: Mapping[str, Any]) -> Self:
        """Under the id that the Hub answers to, which differs for a dataset that was renamed."""
        info = _api(options).dataset_info(dataset, revision=revision, timeout=_SILENCE_SECONDS)
        return cls(info.id, info.sha, options)

    @classmethod
    def holding(cls, location: Location) -> tuple[Self, str]:
        """From the URL of one of its files. Also gives that file's path."""
        dataset, _, rest = location.url.removeprefix(_PREFIX).partition("@")
        commit, _, path = rest.partition("/")
        return cls(dataset, commit, location.options), path

    @property
    def url(self) -> str:
        return f"{_PREFIX}{self.dataset}@{self.commit}"

    def files(self) -> list[RepositoryFile]:
        """`HfApi.list_repo_tree` takes no time-out, so the pages are asked for here. Each is retried alone."""
        files: list[RepositoryFile] = []
        url = f"{_api(self.options).endpoint}/api/datasets/{self.dataset}/tree/{self.commit}?recursive=true"
        while url:
            page = with_retries(self._get)(url, {})
            listed = (entry for entry in page.json() if entry["type"] == "file")
            files += [RepositoryFile(path=file["path"], size=file["size"], blob=file["oid"]) for file in listed]
            url = page.links.get("next", {}).get("url")
        return files

    def download(self, path: str, start: int, end: int) -> bytes:
        """One request, and none to the API: `HfFileSystem` would ask about the dataset anew in every process."""
        from huggingface_hub import hf_hub_url

        if end <= start:
            return b""
        endpoint = _api(self.options).endpoint
        url = hf_hub_url(self.dataset, path, repo_type="dataset", revision=self.commit, endpoint=endpoint)
        response = self._get(url, {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"})
        return response.content if response.status_code == 206 else response.content[start:end]

    def _get(self, url: str, headers: dict[str, str]) -> Any:
        from huggingface_hub import get_session, hf_raise_for_status
        from huggingface_hub.utils import build_hf_headers

        headers = build_hf_headers(token=self.options.get("token"), headers=headers)
        response = get_session().get(url, headers=headers, timeout=_SILENCE_SECONDS, follow_redirects=True)
        hf_raise_for_status(response)
        return response


def _api(options: Mapping[str, Any]) -> Any:
    from huggingface_hub import HfApi

    return HfApi((options.get("endpoint") or "").rstrip("/") or None, options.get("token"))
