"""An unchanged LangChain agent on a real Temporal server."""

from langchain_agents import Shop, lines
from langgraph.config import get_stream_writer

from harnest import Runner, import_graph


def test_it_asks_natively_and_finishes_on_temporal(serve, shared):
    shop = Shop()
    graph = import_graph(shop.asking())
    paused = Runner(graph, store=shared).run("refund A1", session_id="one")
    runner = serve(graph, shared)
    done = runner.resume(paused.run_id, {paused.pauses[0].id: "yes"})
    assert (done.messages, shop.refunded) == (["Done: Refunded A1."], ["A1"])
    later = runner.run("thanks", session_id="one")
    assert lines(later.output["messages"])[2:] == [
        *("Refunded A1.", "Done: Refunded A1."),
        *("thanks", "Done: thanks"),
    ]
    assert (len(later.transcript), later.usage["input_tokens"]) == (7, 3)


def test_it_streams_and_asks_on_temporal(serve, store):
    shop = Shop()
    refund = shop.tool.func
    shop.tool.func = lambda order: get_stream_writer()({"order": order}) or refund(order)
    runner = serve(import_graph(shop.asking()), store)
    paused = runner.run("refund A1")
    answer = {paused.pauses[0].id: {"decisions": [{"type": "approve"}]}}
    *events, last = runner.stream_resume(paused.run_id, answer)
    assert [it.data for it in events if it.kind == "custom"] == [{"order": "A1"}]
    tokens = [it.text for it in events if it.kind == "message" and it.partial]
    assert (len(tokens), ["".join(tokens)]) == (3, last.result.messages)
