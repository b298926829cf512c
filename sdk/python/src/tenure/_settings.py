"""Where a client calls, as whom, and how patiently."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

ENV_FILE = Path(".tenure/env")

Credential = str | Callable[[], str]


@dataclass(frozen=True)
class Settings:
    url: str
    api_key: Credential | None = field(repr=False)
    namespace: str | None
    timeout: float | None = None
    max_retries: int = 4
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def find(cls, url: str | None, api_key: Credential | None) -> Settings:
        """Takes what is not given from the environment, and then from the file of `tenure dev`."""
        url = url or os.environ.get("TENURE_URL")
        api_key = api_key or os.environ.get("TENURE_API_KEY")
        saved = {} if url and api_key else _read_env_file()
        url = (url or saved.get("TENURE_URL", "")).strip().rstrip("/")
        if not url:
            raise ValueError(f'set TENURE_URL and TENURE_API_KEY, or run where "tenure dev" wrote {ENV_FILE}')
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
            raise ValueError("the server's URL must begin with http:// or https://, and hold no user and no query")
        # The development key is for the development server alone.
        if not api_key and url == saved.get("TENURE_URL"):
            api_key = saved.get("TENURE_API_KEY")
        return cls(url, api_key, os.environ.get("TENURE_NAMESPACE") or None)

    def changed(
        self,
        namespace: str | None,
        timeout: float | None,
        max_retries: int | None,
        headers: Mapping[str, str] | None,
        request_id: str | None = None,
    ) -> Settings:
        added = {name.lower(): value for name, value in (headers or {}).items()}
        if request_id is not None:
            added["x-request-id"] = request_id
        return replace(
            self,
            namespace=namespace or self.namespace,
            timeout=self.timeout if timeout is None else timeout,
            max_retries=self.max_retries if max_retries is None else max_retries,
            headers={**self.headers, **added},
        )


def _read_env_file() -> dict[str, str]:
    try:
        lines = ENV_FILE.read_text(encoding="utf-8-sig").splitlines()
    except OSError:
        return {}
    pairs = (line.strip().removeprefix("export ").partition("=") for line in lines)
    return {name: value.strip("'") for name, _, value in pairs}
