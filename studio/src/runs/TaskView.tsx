import { CornerDownRight } from "lucide-react";
import { type Task, api } from "../api";
import { duration, moment } from "../format";
import { href, usePlace } from "../router";
import { Badge, ErrorState, LinkButton, Loading, Notice } from "../ui";
import { useFresh } from "./hooks";
import { Facts, FailurePart, Messages, ValuePart, isEmpty, usageFacts } from "./values";

const NOTES: Partial<Record<Task["status"], string>> = {
  caught: "It failed, and the run went on with the failure as a value.",
  discarded: "Its result was at fault and was set aside, so that it can run again.",
};

/** A task's id without the number of its go. */
export const addressOf = (id?: string) => id?.split("-")[0];

export const useTask = (run: string, id: string | undefined, version: string) =>
  useFresh(async () => (id ? api.task(run, id) : undefined), [id, version]);

export function TaskView({ run, loaded }: { run: string; loaded: ReturnType<typeof useTask> }) {
  const { params } = usePlace();
  const { data: task, error, reload } = loaded;
  if (error) return <ErrorState error={error} onRetry={reload} />;
  if (!task) return <Loading />;
  const hasOutput = task.status === "completed" || task.status === "discarded";
  const routes = task.routes.map((route, index) => <Badge key={index}>{String(route)}</Badge>);
  return (
    <section className="stack" aria-label="Task" key={task.id}>
      <header className="task-header">
        <h3 className="truncate" title={task.node}>
          {task.node}
        </h3>
        <Badge status={task.status} />
        {task.inner && addressOf(task.id) !== addressOf(params.in) && (
          <LinkButton icon={CornerDownRight} href={href("run", run, { in: task.id })}>
            {task.inner === "map" ? "Open its items" : "Open its steps"}
          </LinkButton>
        )}
      </header>
      {NOTES[task.status] && <Notice>{NOTES[task.status]}</Notice>}
      <Facts
        facts={[
          ["Route", routes.length ? routes : null],
          ["Attempts", task.attempts || null],
          [
            "Duration",
            task.duration === null ? null : (
              <span title={task.started ? `From ${moment(task.started)}` : undefined}>
                {duration(task.duration)}
              </span>
            ),
          ],
          ...usageFacts(task.usage),
        ]}
      />
      {task.error && <FailurePart error={task.error} />}
      <ValuePart title="Input" value={task.input} />
      {task.pause && <ValuePart title="Question" value={task.pause.prompt} />}
      {(hasOutput || (task.status === "caught" && task.output.json !== null)) && (
        <ValuePart title="Output" value={task.output} />
      )}
      <Messages messages={task.messages} />
      {!isEmpty(task.writes) && <ValuePart title="Writes, before reducers" value={task.writes} />}
    </section>
  );
}
