import { CircleCheck } from "lucide-react";
import type { JsonObject, Problem } from "../../api";
import { plural } from "../../format";
import { textAt } from "../json";
import { SeverityIcon } from "../parts";

const MOST_SHOWN = 100;

interface Props {
  data: JsonObject;
  problems: Problem[];
  isStale: boolean;
  /** Why the newest draft could not be checked. */
  failure: Error | undefined;
  onPick: (problem: Problem) => void;
}

function subject({ file, place: [list, key] }: Problem, data: JsonObject): string {
  if (file || key === undefined) return file ?? "";
  if (list === "nodes") return textAt(data, list, key, "id");
  return list === "edges"
    ? `Edge from ${textAt(data, list, key, "from_node") || "nowhere"}`
    : String(key);
}

function summary(problems: Problem[]): string {
  const parts = ["error", "warning"].flatMap((severity) => {
    const count = problems.filter((each) => each.severity === severity).length;
    return count ? [plural(count, severity)] : [];
  });
  return parts.join(", ") || "No problems";
}

export function ProblemList({ data, problems, isStale, failure, onPick }: Props) {
  const worst = failure ? "warning" : problems[0]?.severity;
  return (
    <section className="problems" aria-label="Problems" aria-busy={isStale && !failure}>
      <h2 data-status={worst ?? "completed"} aria-live="polite">
        {worst ? <SeverityIcon severity={worst} /> : <CircleCheck />}
        {failure ? `Not checked. ${failure.message}` : summary(problems)}
      </h2>
      {problems.length > 0 && (
        <ul>
          {problems.slice(0, MOST_SHOWN).map((problem, index) => (
            <li key={index}>
              <button type="button" data-status={problem.severity} onClick={() => onPick(problem)}>
                <span className="dot" />
                <span className="prose">
                  <strong>{subject(problem, data)}</strong>
                  {problem.message}
                </span>
              </button>
            </li>
          ))}
          {problems.length > MOST_SHOWN && (
            <li className="muted">And {problems.length - MOST_SHOWN} more.</li>
          )}
        </ul>
      )}
    </section>
  );
}
