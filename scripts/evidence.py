"""Writes a release's evidence.json and SHA256SUMS. Usage: evidence.py VERSION COMMIT GO_VERSION LOGS DIST"""

import hashlib
import json
import re
import sys
from pathlib import Path


def digests(dist: Path) -> dict[str, str]:
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(dist.iterdir())}


def passed(log: Path) -> list[str]:
    tests = sorted(re.findall(r"^\s*--- PASS: (\S+)", log.read_text(), re.MULTILINE))
    if not tests:
        sys.exit(f"gate {log.name} ran no test")
    return tests


def main(version: str, commit: str, go: str, logs: Path, dist: Path) -> None:
    evidence = {
        "version": version,
        "commit": commit,
        "go": go,
        "mcp_peers": json.loads(Path("internal/test/conformance/package.json").read_text())["devDependencies"],
        "artifacts": digests(dist),
        "passed": {log.name: passed(log) for log in sorted(logs.iterdir())},
    }
    (dist / "evidence.json").write_text(json.dumps(evidence, indent=2) + "\n")
    (dist / "SHA256SUMS").write_text("".join(f"{digest}  {name}\n" for name, digest in digests(dist).items()))
    print(f"release {version} is in {dist}")


main(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]), Path(sys.argv[5]))
