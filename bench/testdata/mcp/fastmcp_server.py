"""The same tool on FastMCP, with no durability and no authentication. It listens on the HOST:PORT that is given."""

import sys

from fastmcp import FastMCP

server = FastMCP("baseline")


@server.tool
def add_v1(a: int, b: int) -> int:
    return a + b


host, port = sys.argv[1].split(":")
server.run("http", host=host, port=int(port), show_banner=False, uvicorn_config={"access_log": False})
