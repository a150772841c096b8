"""Makes `format_1.sql`, a dump of the runs of `tests/storage/format_1_runs.py`.

It stands for the databases that users have, so it is never made again.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

DUMP = Path(__file__).with_name("format_1.sql")

if __name__ == "__main__":
    if DUMP.exists():
        sys.exit(f"{DUMP} exists, and must stay as it is.")
    sys.path += [str(DUMP.parents[1]), str(DUMP.parents[1] / "storage")]
    import format_1_runs
    from servers import Postgres

    with Postgres() as server:
        url = server.new_database()
        format_1_runs.make(SimpleNamespace(open=lambda: url, folder=server.folder))
        lines = server.run("pg_dump", "--no-owner", "--inserts", url).split("\n")
    statements = [line for line in lines if line and not line.startswith(("--", "\\"))]
    DUMP.write_text("\n".join([*statements, ""]), encoding="utf-8")
