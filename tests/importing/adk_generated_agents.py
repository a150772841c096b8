"""Seeded trees of ADK's agents, whose results do not depend on timing.

Inside parallel work an agent keeps to state keys of its own, but for one counter, and never fails.
"""

import json
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count
from random import Random

from adk_programs import as_text, call, content, shown, transfer, unordered
from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.models.llm_response import LlmResponse
from google.adk.tools import AgentTool, FunctionTool, LongRunningFunctionTool, exit_loop
from google.genai import types
from pydantic import BaseModel


class Verdict(BaseModel):
    score: int
    note: str | None = None


@dataclass(frozen=True)
class Where:
    depth: int = 0
    prefix: str = ""
    """Of its state keys. It has one only inside parallel work."""
    can_pause: bool = False
    is_branch: bool = False

    def inside(self, **changes):
        return replace(self, **{"depth": self.depth + 1, "can_pause": False} | changes)


class Agents:
    def __init__(self, seed, models):
        self.seed, self.models, self.random = seed, models, Random(seed)
        self.is_parallel = self.chance(0.3)
        self.always_answers = False
        """Whether each agent ends with a reply. When a workflow resumes, ADK runs again those of
        its finished nodes that gave none, and an imported graph does not (P1)."""
        self._numbers = count()

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, kind):
        return f"{kind}{next(self._numbers)}"

    def key(self, where):
        return self.random.choice(["{}a", "{}b", "{}c", "temp:{}t"]).format(where.prefix)

    def agent(self, where):
        kinds = [self.llm] * (2 + 2 * where.depth)
        if where.depth < 3:
            kinds += [self.sequence, self.loop, *[self.parallel] * 2 * self.is_parallel]
        return self.random.choice(kinds)(where)

    def several(self, where):
        return [self.agent(where.inside(is_branch=False)) for _ in range(self.random.randint(1, 3))]

    def sequence(self, where):
        given = self.agent_callbacks(where)
        return SequentialAgent(name=self.name("steps"), sub_agents=self.several(where), **given)

    def loop(self, where):
        given = self.agent_callbacks(where) | {"max_iterations": self.random.randint(0, 3)}
        return LoopAgent(name=self.name("loop"), sub_agents=self.several(where), **given)

    def parallel(self, where):
        """An agent follows it, so that the last reply is that one's."""
        places = [where.inside(prefix=self.name("p"), is_branch=True) for _ in range(3)]
        branches = [self.agent(each) for each in places[: self.random.randint(1, 3)]]
        fan = ParallelAgent(
            name=self.name("fan"), sub_agents=branches, **self.agent_callbacks(where)
        )
        last = LlmAgent(name=self.name("last"), model=self.models("Gathered."))
        return SequentialAgent(name=self.name("steps"), sub_agents=[fan, last])

    def llm(self, where, is_node=False, **given):
        name, keys = self.name("llm"), [self.key(where) for _ in range(3)]
        if where.depth < 3 and not self.always_answers and self.chance(0.1 if is_node else 0.35):
            where = replace(where, can_pause=where.can_pause and not is_node)
            inner = where.inside(can_pause=where.can_pause)
            if is_node and self.is_parallel:  # The node may refuse a reply of a branch.
                inner = replace(inner, depth=3)
            given["sub_agents"] = [self.agent(inner) for _ in range(self.random.randint(1, 2))]
            given.pop("retry_config", None)
        required = "" if not where.prefix and self.chance(0.03) else "?"
        text = f"Be {name}. {{{keys[0]}{required}}} and {{{keys[1]}?}}, {{not a key}}."
        options = {
            "instruction": (0.8, text if self.chance(0.8) else lambda c: f"{c.state.get(keys[0])}"),
            "description": (0.5, f"About {name}."),
            "global_instruction": (0.15, "Be kind."),
            "static_instruction": (0.1 * (not self.is_parallel), "Static {text}."),
            "output_key": (0.5, keys[2]),
            "output_schema": (0.12 * (not where.prefix), Verdict),
            "include_contents": (0.2 * (not self.is_parallel), "default" if is_node else "none"),
            "disallow_transfer_to_parent": (0.2, True),
            "disallow_transfer_to_peers": (0.2, True),
            "generate_content_config": (0.2, types.GenerateContentConfig(temperature=0.3, seed=1)),
        }
        given |= {key: value for key, (often, value) in options.items() if self.chance(often)}
        given |= self.agent_callbacks(where, has_schema="output_schema" in given)
        given |= self.call_callbacks(where)
        model = self.models.of(Script(self, name, where))
        return LlmAgent(name=name, model=model, tools=self.tools(where), **given)

    def tools(self, where):
        key, other = self.key(where), self.key(where)

        def look(word: str) -> str:
            """Look it up."""
            return word.upper()

        async def fetch(word: str):
            return {"found": [word, 1.5, None, (1, 2)]}

        def put(word: str, tool_context):
            tool_context.state[key] = {word: len(word)}

        def add(word: str, tool_context) -> int:
            tool_context.state[other] = f"{tool_context.state.get(other)}+{word}"[-40:]
            return len(tool_context.state[other])

        async def tally(word: str, tool_context):
            tool_context.state["count"] = tool_context.state.get("count", 0) + 1
            tool_context.state.setdefault(f"{where.prefix}list", []).append(word)
            return "counted"

        def conclude(word: str, tool_context):
            tool_context.actions.skip_summarization = True
            return {"last": word}

        def spoil(word: str):
            raise LookupError(f"no {word}")

        def pay(word: str, tool_context):
            tool_context.state[key] = f"paid {word}"
            return "paid"

        def check(word: str, tool_context):
            if not tool_context.tool_confirmation:
                tool_context.request_confirmation(hint=f"{word}?")
            return {"checked": bool(tool_context.tool_confirmation)}

        def order(word: str):
            return {"status": "pending"} if word == "x" else None

        tools = [look, fetch, put, add, tally, *[spoil] * (not where.prefix)]
        if not self.always_answers:
            tools += [conclude, *[exit_loop] * 2 * (not where.is_branch)]
        if where.can_pause and not where.prefix:
            tools += [
                FunctionTool(pay, require_confirmation=True),
                LongRunningFunctionTool(order),
                check,
            ]
        chosen = [*dict.fromkeys(self.random.sample(tools, self.random.randint(0, 4)))]
        if where.depth < 2 and not where.prefix and self.chance(0.25):
            agent = self.agent(where.inside(is_branch=False))
            if isinstance(agent, LlmAgent) and self.chance(0.3):
                agent.input_schema = Verdict
            chosen.append(
                AgentTool(agent, skip_summarization=self.chance(0.3) and not self.always_answers)
            )
        return chosen

    def marking(self, where, label):
        """Leaves a mark in the state, and says whether it is the callback's turn to answer."""
        key, period = self.key(where), self.random.choice([0, 0, 2, 3])

        def mark(context):
            context.state[key] = text = f"{context.state.get(key)}|{label}"[-30:]
            return period and sum(text.encode()) % period == 0

        return mark

    def agent_callbacks(self, where, has_schema=False):
        def callback(label):
            mark, text = self.marking(where, label), '{"score": 0}' if has_schema else label
            if where.prefix:  # A node with two replies fails.
                return lambda callback_context: (mark(callback_context) and None) or None
            return lambda callback_context: content(text) if mark(callback_context) else None

        kinds = ("before_agent", "after_agent")
        return {f"{kind}_callback": callback(kind) for kind in kinds if self.chance(0.2)}

    def call_callbacks(self, where):
        marks = [self.marking(where, label) for label in ("bm", "am", "bt", "at")]

        def before_model(callback_context, llm_request):
            llm_request.append_instructions([f"As {callback_context.agent_name}."])
            if marks[0](callback_context):
                return LlmResponse(content=content('{"score": 7}'))
            return None

        async def after_model(callback_context, llm_response):
            return (
                LlmResponse(content=content('{"score": 8}')) if marks[1](callback_context) else None
            )

        def before_tool(tool, args, tool_context):
            args |= {"word": args["word"] + "!"} if "word" in args else {}
            return {"blocked": tool.name} if marks[2](tool_context) else None

        def after_tool(tool, args, tool_context, tool_response):
            return {"was": tool_response} if marks[3](tool_context) else None

        def on_tool_error(tool, args, tool_context, error):
            return {"error": type(error).__name__}

        def on_model_error(callback_context, llm_request, error):
            return LlmResponse(content=content('{"score": -1}'))

        made = (before_model, after_model, before_tool, after_tool, on_tool_error, on_model_error)
        return {f"{each.__name__}_callback": each for each in made if self.chance(0.17)}


class Script:
    """A reply depends only on the request, and on how often that has been made."""

    def __init__(self, agents, name, where):
        self._agents, self._name, self._where, self._seen = agents, name, where, Counter()

    def __call__(self, request):
        seen = as_text(unordered(shown(request)))
        self._seen[seen] += 1
        random = Random(f"{self._agents.seed} {self._seen[seen]} {seen}")
        tools, luck = request.tools_dict, random.random()
        text = f" {self._name} says {random.randrange(99)}\n"
        if luck < 0.03 and not self._where.prefix:
            return ConnectionError(f"{self._name} is down")
        if luck < 0.05 and not (self._where.prefix or self._agents.always_answers):
            return random.choice(
                [LlmResponse(), LlmResponse(error_code="SAFETY", error_message="No.")]
            )
        if tools and luck < 0.55 and len(self._seen) < 12:
            names = [
                random.choice([*tools, *tools, "missing"])
                for _ in range(random.choice([1, 1, 2, 3]))
            ]
            alone = [n for n in names if isinstance(tools.get(n), AgentTool)]
            calls = [self._call(name, tools, random) for name in alone[:1] or names]
            return [*[text] * (random.random() < 0.3), *calls]
        if request.config.response_schema or "set_model_response" in tools:
            return json.dumps({"score": random.randrange(9)} if luck < 0.95 else {})
        return [*[types.Part(text="Hm.", thought=True)] * (luck > 0.9), text]

    def _call(self, name, tools, random):
        word = random.choice("xyz")
        if name == "transfer_to_agent":
            is_lost = not self._where.prefix and random.random() < 0.05
            return transfer(
                random.choice(["nobody", self._name] if is_lost else tools[name]._agent_names)
            )
        if name == "set_model_response":
            return call(name, score=random.randrange(9))
        if isinstance(tools.get(name), AgentTool):
            return call(name, **random.choice([{"request": word}, {"score": 3}]))
        return call(
            name, **({} if name == "exit_loop" or random.random() < 0.05 else {"word": word})
        )
