import asyncio
import io

import pytest

from tenure import APIError, File, TransportError
from tenure.aio import AsyncClient

CONTENT = bytes(range(256)) * 4096


def test_file_is_sent_again_from_where_it_stood(client, faulty):
    file = io.BytesIO(b"header" + CONTENT)
    file.seek(len(b"header"))
    lossy, tries = faulty(client, "drop")
    lossy.put_object("files", file, key="k")
    assert len(tries()) == 2
    assert b"".join(client.get_object("files", key="k")) == CONTENT


def test_content_that_can_be_read_once_is_not_sent_again(client, faulty):
    lossy, tries = faulty(client, "drop")
    with pytest.raises(TransportError):
        lossy.put_object("files", iter([b"one", b"", b"two"]), key="k")
    assert len(tries()) == 1
    assert client.get_object("files", key="k").read() == b"onetwo"


def test_async_upload_reads_an_async_source_and_can_be_cancelled(key):
    async def chunks(pause):
        yield b"one"
        await asyncio.sleep(pause)
        yield b"two"

    async def main():
        async with AsyncClient(api_key=key) as client:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.put_object("files", chunks(3600), key="cancelled"), 0.1)
            await client.put_object("files", chunks(0), key="whole")
            assert [(o["key"], o["size"]) for o in await client.list_objects_all("files")] == [("whole", 6)]

    asyncio.run(main())


def test_broken_download_leaves_the_old_file(client, faulty, tmp_path):
    client.put_object("files", CONTENT, key="k")
    (tmp_path / "copy").write_bytes(b"old")
    with pytest.raises(TransportError):
        faulty(client, "cut")[0].get_object("files", key="k").save(tmp_path / "copy")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("copy", b"old")]


def test_unchanged_and_empty_objects_have_no_content(client):
    etag = client.put_object("files", b"", key="k")["etag"]
    for condition, status in (None, 200), (etag, 304):
        download = client.get_object("files", key="k", if_none_match=condition)
        assert (download.status, download.etag, download.read()) == (status, etag, b"")


def test_download_that_is_closed_early_spoils_no_later_call(client):
    client.put_object("files", CONTENT, key="k")
    client.get_object("files", key="k").close()
    assert client.whoami()["subject"] == "admin"


def test_upload_that_is_refused_early_gets_its_refusal(client):
    with pytest.raises(APIError, match="bucket"):
        client.put_object("No Such Name", (CONTENT for _ in range(64)), key="k")


def test_filename_stays_text(client):
    name = 'a"; name="b\r\n(é\').txt'
    client.register_handler("manual")
    client.start_run(handler="manual")
    token = client.acquire_lease(handler="manual", wait_seconds=60)["lease_token"]
    assert client.save_artifact(File(b"x", name), lease_token=token)["name"] == name


def test_text_is_not_taken_for_content_or_for_a_path(client):
    with pytest.raises(TypeError, match="a Path"):
        client.put_object("files", "report.pdf", key="k")
