"""A page costs what it shows, also in tables that the first release made or still writes to."""

import re

from durable_tools import approval, header
from postgres_format_1 import DUMP
from servers import PASSWORD, sql
from test_listing_costs import FILTERS, headers, ids

from harnest import Runner, Runs
from harnest._storage.stores.headers import header_text
from harnest.stores import PostgresStore

UNINDEXED = "SELECT id FROM harnest_runs WHERE created IS NULL"
COLUMNS = "SELECT count(*) FROM information_schema.columns WHERE table_name = 'harnest_runs'"


def insert_as_the_first_release(url, infos):
    rows = [(info.run_id, info.status, header_text(info)) for info in infos]
    sql(
        url,
        "INSERT INTO harnest_runs SELECT id, status, 1, header "
        "FROM unnest(%s::text[], %s::text[], %s::text[]) AS new (id, status, header)",
        list(map(list, zip(*rows, strict=True))),
    )


def rows_visited(plan):
    own = (
        plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)
        if "Scan" in plan["Node Type"]
        else 0
    )
    return own * plan["Actual Loops"] + sum(map(rows_visited, plan.get("Plans", ())))


def test_a_page_visits_few_rows_whatever_the_filter(url, monkeypatch):
    sql(url, DUMP.read_text(encoding="utf-8"))
    insert_as_the_first_release(url, headers(0, 5000))
    store, visits = PostgresStore(url), []
    unindexed = [ids(Runs(store).summaries(**each, limit=5)) for each in FILTERS]
    store.set_session("any", None)
    assert sql(url, UNINDEXED) == []

    def explaining(query, parameters, run=store._query):
        explain = "EXPLAIN (ANALYZE, FORMAT JSON) " + re.sub(r":(\w+)", r"%(\1)s", query)
        visits.append(rows_visited(sql(url, explain, parameters)[0][0][0]["Plan"]))
        return run(query, parameters)

    monkeypatch.setattr(store, "_query", explaining)
    assert [ids(Runs(store).summaries(**each, limit=5)) for each in FILTERS] == unindexed
    assert Runs(store).summaries(["queued", "running"], graph="common") == []
    assert len(visits) == len(FILTERS) + 1 and 0 < max(visits) < 150, visits


def test_a_role_that_may_not_alter_the_tables_uses_them_before_and_after_their_owner_has(url):
    sql(url, DUMP.read_text(encoding="utf-8"))
    sql(url, f"CREATE ROLE lister LOGIN PASSWORD '{PASSWORD}'")
    sql(url, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO lister")
    runner = Runner(approval(), store=url.replace("admin", "lister"))
    runner.run("text", run_id="before")
    assert ids(runner.list(limit=1)) == ["before"] and sql(url, COLUMNS) == [(4,)]

    Runs(PostgresStore(url)).store.set_session("any", None)
    insert_as_the_first_release(url, [header("late", "queued", "approval", created=4e9)])
    assert ids(runner.runs.summaries(graph="approval", limit=2)) == ["late", "before"]
    runner.run("text", run_id="after")
    assert sql(url, UNINDEXED) == [("late",)]
    assert sql(url, "SELECT * FROM harnest_format") == [(1,)]
    assert ids(runner.runs.summaries(session_id="no\0such")) == []


def test_an_upgrade_does_not_queue_behind_a_long_reader(url):
    import psycopg

    sql(url, DUMP.read_text(encoding="utf-8"))
    with psycopg.connect(url) as backup:
        backup.execute("LOCK TABLE harnest_runs IN ACCESS SHARE MODE")
        assert Runner(approval(), store=PostgresStore(url)).run("text").status == "paused"
        assert sql(url, COLUMNS) == [(4,)]
