"""The claims of agent.py behind FastAPI. Kill it at any moment: it goes on where it was.

    pip install fastapi uvicorn
    uvicorn examples.approval_server.server:app

    curl -X PUT localhost:8000/claims/c1 --json '{"text": "Train to Leeds, 180"}'
    curl localhost:8000/claims/c1/questions/approve-2.0 --json '{"answer": "yes"}'
    curl localhost:8000/claims/c1

HARNEST_STORE says where the runs are kept, and CLAIMS_BACKEND what runs them. The server asks
nobody who they are, so add authentication before you expose it.
"""

import asyncio
import os
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Path
from fastapi.responses import JSONResponse

from harnest import Result, ResumeError, RunBusyError, RunIdError, Runner, RunNotFoundError
from harnest.worker import Worker

from .agent import graph

runner = Runner(
    graph,
    backend=os.environ.get("CLAIMS_BACKEND", "native"),
    store=os.environ.get("HARNEST_STORE", "sqlite:///claims.db"),
)


@asynccontextmanager
async def lifespan(app: FastAPI):
    # A request drives its own run. The worker finishes those whose server died under them.
    worker = Worker(runner)
    serving = asyncio.create_task(worker.serve())
    yield
    worker.stop()
    await serving


def refusal(status: int, detail: str):
    return lambda request, error: JSONResponse({"detail": detail}, status)


app = FastAPI(title="Claims", lifespan=lifespan)
app.add_exception_handler(RunNotFoundError, refusal(404, "There is no such claim."))
app.add_exception_handler(RunIdError, refusal(409, "There is a claim of this id already."))
app.add_exception_handler(RunBusyError, refusal(409, "The claim is being worked on."))

# The client names the claim, so a request that is sent twice cannot make two.
ClaimId = Annotated[str, Path(pattern=r"^[\w-]{1,64}$")]


def view(result: Result):
    return {
        "status": result.status,
        "questions": result.pauses,
        "output": result.output if result.status == "completed" else None,
        "error": str(result.error) if result.error else None,
    }


@app.put("/claims/{claim}", status_code=201)
async def submit(claim: ClaimId, text: Annotated[str, Body(embed=True)]):
    return view(await runner.arun(text, run_id=claim))


@app.get("/claims/{claim}")
def look_up(claim: ClaimId):
    return view(runner.get(claim))


@app.post("/claims/{claim}/questions/{question}")
async def decide(claim: ClaimId, question: str, answer: Annotated[Any, Body(embed=True)]):
    try:
        return view(await runner.aresume(claim, {question: answer}))
    except ResumeError as error:
        # It names a node if the answer did not fit. Otherwise the question is not open.
        raise HTTPException(422 if error.node else 409, str(error)) from None
