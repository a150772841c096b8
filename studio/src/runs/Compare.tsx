import { CircleCheck, Columns3, Play, Workflow } from "lucide-react";
import { useState } from "react";
import { type ComparedRun, type Comparison, api } from "../api";
import { count, duration, plural } from "../format";
import { useLoad, usePolling } from "../loading";
import { href, navigate, usePlace } from "../router";
import { Badge, Button, Empty, ErrorState, LinkButton, Loading, Notice, Page } from "../ui";
import { Launch, type Launched, sourceHref, useOpening } from "./Launch";
import { PauseForm } from "./PauseForm";
import { useAction } from "./hooks";
import { Facts, FailurePart, Messages, ValuePart, isEmpty, usageFacts } from "./values";

const ORIGINAL = "original";

const isBackend = (run: ComparedRun) => run.backend !== ORIGINAL;

function Side({ run: { backend, outcome, ...run } }: { run: ComparedRun }) {
  return (
    <section className="compare-side card" aria-label={backend}>
      <header>
        <h2 className="truncate">{backend}</h2>
        {outcome ? <Badge status={outcome.status} /> : <Badge status="failed">refused</Badge>}
      </header>
      {run.refused && <p className="prose">{run.refused}</p>}
      {outcome && (
        <>
          <Facts
            facts={[
              ["Steps", outcome.steps === null ? null : count(outcome.steps)],
              ["Duration", run.duration === null ? null : duration(run.duration)],
              ...usageFacts(outcome.usage),
            ]}
          />
          {outcome.error && <FailurePart error={outcome.error} />}
          {outcome.reply && <ValuePart title="Reply" value={outcome.reply} />}
          {outcome.output && <ValuePart title="Output" value={outcome.output} />}
          {outcome.pauses[0] && <ValuePart title="Question" value={outcome.pauses[0].prompt} />}
          {!isEmpty(outcome.state) && <ValuePart title="State" value={outcome.state} />}
          <Messages messages={outcome.messages} total={outcome.message_count} />
        </>
      )}
    </section>
  );
}

function Verdict({ comparison: { difference, runs, answers } }: { comparison: Comparison }) {
  const refused = runs.filter((run) => run.refused).map((run) => run.backend);
  const after = answers.length ? `, after ${plural(answers.length, "answer")}` : "";
  if (difference)
    return (
      <Notice tone="error">
        <strong>
          {ORIGINAL in difference.values
            ? "The imported graph differs from the original"
            : "The backends differ"}{" "}
          in {difference.place}.
        </strong>
        {Object.entries(difference.values).map(([backend, value]) => (
          <div key={backend}>
            {backend} has <code>{value}</code>
          </div>
        ))}
      </Notice>
    );
  if (refused.length)
    return <Notice tone="warning">This graph cannot run on {refused.join(" or ")}.</Notice>;
  return (
    <div className="notice" data-status="completed" role="status">
      <CircleCheck />
      <strong>
        The {!runs.every(isBackend) && "original and "}
        {plural(runs.filter((run) => isBackend(run) && run.outcome).length, "backend")} agree{after}
        .
      </strong>
    </div>
  );
}

function Results({ id, source }: { id: string; source: string }) {
  const { params } = usePlace();
  const { data: comparison, error, reload } = useLoad(() => api.comparison(id), [id]);
  usePolling(reload, comparison?.done || error ? null : 300);

  if (error) return <ErrorState error={error} onRetry={reload} />;
  if (!comparison?.done) return <Loading>Running on each backend in turn…</Loading>;
  if (comparison.error)
    return (
      <ErrorState title="Nothing could be compared" error={comparison.error}>
        {params.before && (
          <div className="empty-actions">
            <LinkButton href={href("compare", source, { like: params.like, id: params.before })}>
              Back to the question
            </LinkButton>
          </div>
        )}
      </ErrorState>
    );
  const { runs, difference } = comparison;
  const pause =
    !difference && runs.find((run) => isBackend(run) && run.outcome)?.outcome?.pauses[0];
  return (
    <div className="compare">
      <Verdict comparison={comparison} />
      {pause && (
        <PauseForm
          owner={id}
          pause={pause}
          onAnswer={async (answer) => {
            const next = await api.compareFurther(id, answer);
            navigate("compare", source, { like: params.like, id: next.id, before: id });
          }}
        >
          <p className="muted">Each backend runs again from the start, with this answer.</p>
        </PauseForm>
      )}
      <div className="compare-sides">
        {runs.map((run) => !run.skipped && <Side key={run.backend} run={run} />)}
      </div>
      {runs.map(
        ({ backend, skipped }) =>
          skipped && (
            <p key={backend} className="prose muted">
              <strong>{backend}</strong> was left out. {skipped}
            </p>
          ),
      )}
    </div>
  );
}

function CompareForm(launched: Launched) {
  const { graph, like } = launched;
  const { id } = usePlace().params;
  const opening = useOpening(launched);
  const [hasState] = useState(opening.state.isUsed);
  const { busy, error, attempt } = useAction();

  function start() {
    const given = opening.read();
    if (!given) return;
    attempt(async () => {
      const comparison = await api.compare(graph.id, given);
      navigate("compare", graph.id, { like: like?.id, id: comparison.id });
    });
  }

  return (
    <Page
      title={graph.name}
      detail="Compare backends"
      actions={
        <>
          <LinkButton icon={Workflow} href={sourceHref(graph.id)}>
            Graph
          </LinkButton>
          <LinkButton icon={Play} href={href("start", graph.id, { like: like?.id })}>
            Run
          </LinkButton>
        </>
      }
    >
      <div className="launch narrow">
        <form aria-label="New comparison" onSubmit={(event) => (event.preventDefault(), start())}>
          {opening.fields}
          <details open={hasState}>
            <summary>State</summary>
            {opening.state.field}
          </details>
          {error && <Notice tone="error">{error.message}</Notice>}
          <Button type="submit" variant="primary" icon={Columns3} busy={busy}>
            Run on every backend
          </Button>
        </form>
        <div className="page-body">
          {id ? (
            <Results id={id} source={graph.id} />
          ) : (
            <Empty icon={Columns3} title="One input, every backend">
              The graph runs once on each, so its model calls and side effects happen that many
              times. A framework's own program also runs as the original. These runs are not stored.
            </Empty>
          )}
        </div>
      </div>
    </Page>
  );
}

export const Compare = ({ id }: { id: string }) => (
  <Launch id={id}>{(launched) => <CompareForm {...launched} />}</Launch>
);
