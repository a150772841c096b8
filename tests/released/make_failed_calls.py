"""Makes `format_1/failed_calls.db.xz`. It was run on commit 7567da2:

    PYTHONPATH=tests python tests/released/make_failed_calls.py

The file has runs that failed at a model call, after an earlier task had written its prompt.
"""

import sys

from make_format_1 import compress
from released_askers import knowledge, linked
from released_hosts import FOLDER

from harnest import Runner
from harnest.stores import SqliteStore
from harnest.testing import ScriptedModel

FILE = FOLDER / "failed_calls.db"


def down(request):
    raise PermissionError("The key is refused.")


def main():
    store = SqliteStore(FILE)
    for make in (linked, knowledge):
        runner = Runner(make(ScriptedModel(down)), store=store)
        result = runner.run("Refunds?", state={"text": "the tale"}, run_id=make.__name__)
        assert result.status == "failed"
    store.close()
    compress(FILE)


if __name__ == "__main__":
    if FILE.with_suffix(".db.xz").exists():
        sys.exit(f"{FILE}.xz exists, and must stay as it is.")
    main()
