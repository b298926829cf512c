"""Request bodies that are streamed."""

from __future__ import annotations

import io
import os
import secrets
from collections.abc import AsyncIterable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast
from urllib.parse import quote

CHUNK = 256 * 1024
MULTIPART = "multipart/form-data"

Source = bytes | bytearray | memoryview | os.PathLike[str] | IO[bytes] | Iterable[bytes]


@dataclass(frozen=True)
class File:
    """Content to upload, with the name and the media type to store it under."""

    content: Source | AsyncIterable[bytes]
    filename: str | None = None
    content_type: str | None = None


Content = Source | File
AsyncContent = Content | AsyncIterable[bytes]


class Upload:
    """A body of head, the content's chunks and tail. Only a form has a head and a tail."""

    def __init__(self, content: AsyncContent, media_type: str, manifest: bytes) -> None:
        file = content if isinstance(content, File) else File(content)
        source = file.content
        if isinstance(source, str | io.TextIOBase):
            raise TypeError("an upload is bytes, a Path, a file opened in binary mode or an iterable of bytes")
        self.source = io.BytesIO(source) if isinstance(source, bytes | bytearray | memoryview) else source

        filename = file.filename
        self._start: int | None = None
        if isinstance(self.source, os.PathLike):
            path = Path(self.source)
            filename, self._start = filename or path.name, 0 if path.is_file() else None
        elif hasattr(self.source, "seekable") and self.source.seekable():
            self._start = cast("IO[bytes]", self.source).tell()

        self.content_type = file.content_type or media_type
        self.head = self.tail = b""
        if media_type == MULTIPART:
            boundary = secrets.token_hex(16)
            disposition = 'form-data; name="artifact"' + (f"; filename*=utf-8''{quote(filename, safe='')}" if filename else "")
            inner_type = " ".join((file.content_type or "application/octet-stream").split())
            self.head = (
                f'--{boundary}\r\nContent-Disposition: form-data; name="manifest"\r\n'.encode()
                + b"Content-Type: application/json\r\n\r\n"
                + manifest
                + f"\r\n--{boundary}\r\nContent-Disposition: {disposition}\r\nContent-Type: {inner_type}\r\n\r\n".encode()
            )
            self.tail = f"\r\n--{boundary}--\r\n".encode()
            self.content_type = f"{MULTIPART}; boundary={boundary}"

    @property
    def repeatable(self) -> bool:
        return self._start is not None

    def chunks(self) -> Iterator[bytes]:
        """Reads the whole body, from its start again if it is repeatable."""
        yield self.head
        if isinstance(self.source, os.PathLike):
            with open(self.source, "rb") as file:
                yield from iter(lambda: file.read(CHUNK), b"")
        elif hasattr(self.source, "read"):
            stream = cast("IO[bytes]", self.source)
            if self._start is not None:
                stream.seek(self._start)
            yield from iter(lambda: stream.read(CHUNK), b"")
        elif isinstance(self.source, Iterable):
            yield from self.source
        else:
            raise TypeError(f"this client cannot upload a {type(self.source).__name__}")
        yield self.tail
