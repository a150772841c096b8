"""Each deliberate fault makes a fixed case fail."""

from dataclasses import replace

import pytest

from harnest._compiler import planner as _compiler
from harnest._core import delivery, pauses, retries, scope, step
from harnest._core.joins import Joins
from harnest._core.progress import Frame
from harnest._core.task import Task
from harnest._runtime import attempt, tasks, threaded
from harnest._runtime.execution import Execution
from harnest._runtime.executor import Executor
from harnest._storage import inheriting, opening
from harnest.agent import _history
from harnest.backend import Capabilities, load_backend
from harnest_conformance import _tools, trials


def wrap(monkeypatch, owner, name, wrapper):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def joins_fire_early(patch):
    patch.setattr(Joins, "firing", lambda self, holding, next_tasks: list(holding))


def joins_wait_for_unrelated_work(patch):
    wrap(
        patch,
        Joins,
        "firing",
        lambda real, self, held, ready: [] if ready else real(self, held, ()),
    )


def joins_ignore_loops(patch):
    patch.setattr(Joins, "_walk_feeders", lambda self, join: 0)


def joins_wait_for_later_joins(patch):
    patch.setattr(Joins, "_walk_feeders", lambda self, join: self._reaching[join])


def writes_apply_in_finishing_order(patch):
    finished = []

    async def call(real, *args):
        finished.append(await real(*args))
        return finished[-1]

    def written(real, outcomes, *rest):
        return real([each for each in finished if any(each is o for o in outcomes)], *rest)

    wrap(patch, Executor, "execute", call)
    wrap(patch, step, "written", written)


def conflicts_go_unnoticed(patch):
    patch.setattr(step, "conflict", lambda *args: None)


def nested_messages_are_not_streamed(patch):
    wrap(patch, attempt.Attempt, "emit", lambda real, it, *a: "/" in it.task.path or real(it, *a))


def nested_messages_are_not_kept(patch):
    def complete(real, self):
        real(self)
        self.outcome.messages = []

    wrap(patch, scope.GraphScope, "_complete", complete)


def nested_writes_arrive_twice(patch):
    wrap(patch, step, "gather", lambda real, outcomes: real([*outcomes, *outcomes]))


def replan(patch, change):
    """Every graph runs as if its plan had the fields that `change(plan)` gives."""

    def init(real, self, run, plan, *rest):
        real(self, run, replace(plan, **change(plan)), *rest)

    wrap(patch, scope.Scope, "__init__", init)


def the_limit_is_ignored(patch):
    replan(patch, lambda plan: {"max_concurrency": None})


def tasks_run_one_at_a_time(patch):
    replan(patch, lambda plan: {"max_concurrency": 1})


def blocking_nodes_run_on_the_loop(patch):
    async def in_thread(work):
        return work()

    patch.setattr(attempt, "in_thread", in_thread)
    patch.setattr(threaded, "in_thread", in_thread)


def values_are_shared(patch):
    patch.setattr(attempt, "decode", lambda tree: tree)


def a_bad_route_ends_the_branch(patch):
    patch.setattr(step, "_bad_route", lambda *args: None)


def finished_tasks_run_again_on_resume(patch):
    def forget(real, self, run, plan, frame, opener):
        frame.outcomes = {at: each for at, each in frame.outcomes.items() if each.question}
        real(self, run, plan, frame, opener)

    wrap(patch, scope.Scope, "__init__", forget)


def the_node_that_paused_runs_again_on_resume(patch):
    """As under a framework whose interrupt replays the node. Only the extra call shows."""
    askers = {}

    async def call(real, driver, first):
        outcome = await real(driver, first)
        if outcome.question:
            again = attempt.Attempt(first.task, None, lambda *message: None, {}, False)
            askers[outcome.question.id] = again.call
        return outcome

    async def advance(real, self):
        still_open = {question.id for question in self._run.state.progress.questions()}
        for answered in askers.keys() - still_open:
            await askers.pop(answered)()
        return await real(self)

    wrap(patch, Executor, "execute", call)
    wrap(patch, Execution, "_advance", advance)


def joins_keep_what_they_gave(patch):
    last = {}

    def release(real, plan, held, *rest):
        held |= {join: last.get(join, {}) | values for join, values in held.items()}
        last.update(held)
        return real(plan, held, *rest)

    wrap(patch, delivery, "_release", release)


def a_write_is_seen_before_its_commit(patch):
    def finish(real, self, task, outcome, *rest):
        real(self, task, outcome, *rest)
        self.state.update({key: trees[-1] for key, trees in (outcome.writes or {}).items()})

    wrap(patch, scope.Scope, "finish", finish)


def private_keys_leak(patch):
    replan(patch, lambda plan: {"private": frozenset()})


def one_step_too_many_is_allowed(patch):
    replan(patch, lambda plan: {"max_steps": plan.max_steps + 1})


def a_map_reverses_its_items(patch):
    wrap(patch, scope, "collect", lambda real, each, done, *rest: real(each, done[::-1], *rest))


def every_error_is_retried(patch):
    patch.setattr(retries, "is_retried", lambda error, retry: True)


def timeouts_never_fire(patch):
    patch.setattr(tasks, "within", lambda timeout, start, *rest: start())


def the_last_failure_is_reported(patch):
    def backwards(real, plan, ready, outcomes, prefix):
        return real(plan, ready[::-1], outcomes[::-1], prefix)

    wrap(patch, step, "_obstacle", backwards)


def answers_go_unchecked(patch):
    wrap(patch, pauses, "_checked", lambda real, answer, kind: real(answer, None))


def a_key_changes_with_each_attempt(patch):
    real = Task.key.fget
    patch.setattr(Task, "key", property(lambda task: f"{real(task)}:{task.attempt}"))


def tuples_become_lists(patch):
    def flatten(real, value, *rest):
        return real(list(value) if type(value) is tuple else value, *rest)

    wrap(patch, attempt, "encode", flatten)


def an_output_schema_is_ignored(patch):
    def conform(real, plan, side, value, path):
        return real(plan, side, value, path) if side == "input" else attempt.encode(value)

    wrap(patch, scope, "conform", conform)


def a_gap_is_not_refused_at_build(patch):
    patch.setattr(load_backend("native"), "capabilities", Capabilities(1, {"maps": "None here."}))
    patch.setattr(_compiler, "refuse_unsupported", lambda *args: None)


def a_pending_write_undoes_given_state(patch):
    patch.setattr("harnest._core.run.dropped_writes", lambda *args: ())


def the_items_of_a_map_are_not_shown(patch):
    def finish(real, self, *args):
        events, self.run.events = self.run.events, None
        real(self, *args)
        self.run.events = events

    wrap(patch, scope.MapScope, "finish", finish)


def a_nested_graph_starts_again_on_resume(patch):
    def forget(real, self, run, plan, frame, opener):
        frame.children = {}
        real(self, run, plan, frame, opener)

    wrap(patch, scope.Scope, "__init__", forget)


def a_session_forgets_its_transcript(patch):
    wrap(patch, opening, "go_on_from", lambda real, new, _, *rest: real(new, (), *rest))


def an_agent_is_shown_the_users_own_words(patch):
    patch.setattr(_history, "users_side", lambda turn, agent: turn[0])


def a_failed_turn_forgets_its_open_step(patch):
    patch.setattr(Frame, "uncommitted_messages", lambda self: iter(()))


def a_failed_conversation_starts_again(patch):
    patch.setattr(inheriting, "kept_state", lambda plan, progress: {})


def the_users_files_are_dropped(patch):
    patch.setattr("harnest._core.run.attachment_trees", lambda attachments: [])


def the_calls_of_one_reply_conflict(patch):
    patch.setattr(step, "first_writes", lambda outcomes, reducers: outcomes)


GATE = "nothing opened the gate"

# The fault, a case that catches it, and words of the failure.
CATCHES = [
    (joins_fire_early, "a_join_waits_for_a_loop_and_holds_its_latest_value", "{'count': 2}"),
    (joins_wait_for_unrelated_work, "a_join_fires_as_soon_as_the_last_branch_turns_away", "[7]"),
    (joins_ignore_loops, "a_join_waits_for_work_that_can_come_round_a_back_edge", "{'top': 1}"),
    (
        joins_wait_for_later_joins,
        "a_later_join_in_the_loop_does_not_hold_up_an_earlier_one",
        "got [8, 18]",
    ),
    (joins_keep_what_they_gave, "a_join_holds_nothing_from_the_lap_before", "1}, {'a': 'A'"),
    (writes_apply_in_finishing_order, "a_reducer_takes_the_writes_in_task_order", "['c', 'b']"),
    (conflicts_go_unnoticed, "two_writes_to_one_key_conflict_even_if_equal", "a completed run"),
    (
        a_write_is_seen_before_its_commit,
        "a_task_sees_neither_its_own_write_nor_a_finished_siblings",
        "'reader': 'new'",
    ),
    (private_keys_leak, "a_private_key_is_seen_inside_and_never_leaves", "{'secret': 1"),
    (nested_messages_are_not_streamed, "events_name_a_node_by_its_path", "got []"),
    (
        nested_messages_are_not_kept,
        "a_nested_graphs_messages_stand_where_its_task_does",
        "got ['1', '8']",
    ),
    (nested_writes_arrive_twice, "a_nested_append_adds_one_item", "'new', 'new'"),
    (a_map_reverses_its_items, "a_map_gives_one_list_in_input_order", "['2', '1', '0']"),
    (the_limit_is_ignored, "the_limit_counts_tasks_not_nodes", "got (6, "),
    (tasks_run_one_at_a_time, "all_tasks_of_a_step_run_at_once", GATE),
    (blocking_nodes_run_on_the_loop, "a_lone_blocked_node_leaves_the_callers_loop_free", GATE),
    (one_step_too_many_is_allowed, "the_step_past_the_limit_never_runs", "a completed run"),
    (values_are_shared, "siblings_do_not_share_what_they_are_given", "'spoiled'"),
    (tuples_become_lists, "data_arrives_equal_and_of_the_same_type", "{'tuple': [1"),
    (a_bad_route_ends_the_branch, "a_route_that_no_edge_has_fails_the_run", "a completed run"),
    (an_output_schema_is_ignored, "a_bad_output_fails_the_run", "a completed run"),
    (every_error_is_retried, "only_the_listed_errors_are_retried", "expected 1, but got 2"),
    (timeouts_never_fire, "a_timeout_cancels_the_attempt_and_fails_it", "says 'TimeoutError'"),
    (the_last_failure_is_reported, "the_first_failure_in_task_order_is_reported", "got 'a'"),
    (answers_go_unchecked, "an_answer_is_validated_by_the_schema", "got {'cents': '5'}"),
    (the_node_that_paused_runs_again_on_resume, "a_task_that_paused_never_runs_again", "(1, 2)"),
    (
        finished_tasks_run_again_on_resume,
        "a_resume_tries_only_the_failed_and_unstarted_tasks",
        "got (2, 2, 1)",
    ),
    (
        a_key_changes_with_each_attempt,
        "a_key_differs_for_every_task_and_holds_for_its_attempts",
        ":1",
    ),
    (a_gap_is_not_refused_at_build, "a_map_runs_or_is_refused", "no UnsupportedError"),
    (
        a_pending_write_undoes_given_state,
        "an_uncommitted_write_to_an_overwritten_key_is_dropped",
        "['given', 'stale']",
    ),
    (the_items_of_a_map_are_not_shown, "every_task_is_shown_once_at_every_depth", "'plain': 1"),
    (
        a_nested_graph_starts_again_on_resume,
        "after_a_cancellation_no_committed_task_runs_again",
        "got (2, 2)",
    ),
    (
        a_session_forgets_its_transcript,
        "the_transcript_has_every_turn_in_step_and_task_order",
        "got ['user: three']",
    ),
    (
        an_agent_is_shown_the_users_own_words,
        "a_node_that_rewrites_the_users_words_is_never_bypassed",
        "1234",
    ),
    (
        a_failed_turn_forgets_its_open_step,
        "a_failed_turn_leaves_its_message_and_its_tool_calls",
        "got ['user: Well?'",
    ),
    (
        a_failed_conversation_starts_again,
        "a_conversation_goes_on_from_the_node_where_it_stood",
        "got ['greet']",
    ),
    (
        the_users_files_are_dropped,
        "the_users_files_belong_to_the_message_in_every_later_turn",
        "[(), (), ()]",
    ),
    (
        the_calls_of_one_reply_conflict,
        "the_first_of_two_calls_writes_stands_and_the_model_is_told",
        "got (1, 'row 0')",
    ),
]


@pytest.mark.parametrize(("fault", "case", "words"), CATCHES, ids=[c[0].__name__ for c in CATCHES])
def test_a_case_catches_the_fault(fault, case, words):
    (trial,) = trials("native", cases=[case])
    assert trial.run().verdict == "passed"
    with pytest.MonkeyPatch.context() as patch:
        if words == GATE or fault is timeouts_never_fire:  # No need to wait long for these.
            patch.setattr(_tools, "patience", lambda: 0.1)
        fault(patch)
        finding = trial.run()
    assert finding.verdict == "failed"
    assert words in finding.reason
