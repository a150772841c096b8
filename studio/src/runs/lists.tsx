/** The steps of a graph, and the tasks of a step or the items of a Map, as rows. */

import { useState } from "react";
import { type Step, type StepSummary, type TaskStatus, api } from "../api";
import { count } from "../format";
import { type Row, Rows } from "./Rows";

/** Where in a run a view looks. */
export interface Frame {
  run: string;
  /** The id of the task whose nested graph or Map it is. */
  within?: string;
  version: string;
}

const GRAVEST_FIRST: TaskStatus[] = ["failed", "paused", "unfinished", "caught", "completed"];

function rowOf({ number, nodes, tasks, task_count }: StepSummary): Row {
  const title = Object.keys(nodes).join(", ");
  const statuses = Object.values(nodes);
  return {
    index: number - 1,
    id: String(number),
    number: count(number),
    title,
    label: `Step ${number}: ${title}`,
    preview: task_count > 1 ? `${count(task_count)} tasks` : (tasks[0]?.preview ?? ""),
    status: GRAVEST_FIRST.find((each) => statuses.includes(each)) ?? "discarded",
  };
}

interface StepsProps extends Frame {
  total: number;
  chosen?: number;
  follow: boolean;
  onChoose: (step: number) => void;
}

export const StepRows = ({ run, within, chosen, onChoose, ...rest }: StepsProps) => (
  <Rows
    {...rest}
    label="Steps"
    load={async (offset, limit) =>
      (await api.steps(run, { within, start: offset + 1, limit })).steps.map(rowOf)
    }
    chosen={chosen?.toString()}
    reveal={chosen && chosen - 1}
    onChoose={(id) => onChoose(Number(id))}
  />
);

interface TasksProps extends Frame {
  label: string;
  step: Step;
  chosen?: string;
  onChoose: (task: string) => void;
}

export function TaskRows({ run, within, step, ...rest }: TasksProps) {
  const [wanted, setStatus] = useState<TaskStatus>();
  const status = wanted && step.counts[wanted] ? wanted : undefined;
  const statuses = Object.keys(step.counts) as TaskStatus[];
  const total = (of?: TaskStatus) => (of ? step.counts[of]! : step.task_count);

  async function load(offset: number, limit: number) {
    const { tasks } = await api.step(run, step.number, { within, offset, limit, status });
    return tasks.map(({ id, name, preview, status }, index): Row => {
      return { index: offset + index, id, title: name, label: name, preview, status };
    });
  }

  return (
    <>
      {statuses.length > 1 && step.task_count > 4 && (
        <div className="row-filters" role="group" aria-label="Show only">
          {[undefined, ...statuses].map((each) => (
            <button
              key={each ?? "all"}
              type="button"
              className="badge"
              data-status={each ?? ""}
              aria-pressed={each === status}
              onClick={() => setStatus(each)}
            >
              {each ?? "all"} {count(total(each))}
            </button>
          ))}
        </div>
      )}
      <Rows key={`${step.number} ${status}`} {...rest} total={total(status)} load={load} />
    </>
  );
}
