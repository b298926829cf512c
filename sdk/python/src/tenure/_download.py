"""What the two clients' downloads share."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO


class DownloadHead:
    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        self.status = status
        """200, 206 for a range, or 304, with no content, if if_none_match was the etag."""
        self.headers = headers
        """With names in lower case."""
        self.content_type = headers.get("content-type")
        self.etag = headers.get("etag", "").strip('"') or None

    @contextmanager
    def _replacing(self, path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
        """A file that takes the place of path only if it is written to its end."""
        if self.status == 304:
            raise ValueError("there is nothing to save: the content has not changed (status 304)")
        partial = Path(path).with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
