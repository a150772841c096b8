import { History } from "lucide-react";
import { type RunStatus, api } from "../api";
import { ago, count, moment } from "../format";
import { usePolling } from "../loading";
import { href, navigate, usePlace } from "../router";
import { Badge, Empty, ErrorState, LinkButton, Loading, Page, standing } from "../ui";
import { useWorkspace } from "../workspace";
import { useFresh } from "./hooks";
import { Pager } from "./values";

const PAGE = 50;
const STATUSES: RunStatus[] = ["running", "paused", "queued", "completed", "failed", "cancelled"];

const When = ({ time }: { time: number }) => <time title={moment(time)}>{ago(time)}</time>;

export function RunList() {
  const { params } = usePlace();
  const { store } = useWorkspace().workspace;
  const status = STATUSES.find((each) => each === params.status);
  const page = Math.max(1, parseInt(params.page ?? "") || 1) - 1;
  const { data, error, reload } = useFresh(
    () => api.runs({ status, offset: page * PAGE, limit: PAGE }),
    [status, page],
  );
  usePolling(reload, 2000);

  if (!data)
    return (
      <Page title="Runs">
        {error ? <ErrorState error={error} onRetry={reload} /> : <Loading />}
      </Page>
    );
  const all = STATUSES.reduce((sum, each) => sum + data.counts[each], 0);
  const tally = (statuses: readonly (typeof STATUSES)[number][]) => {
    const counts = statuses.map((each) => data.counts[each]);
    const sum = counts.reduce((total, each) => total + each, 0);
    return count(sum) + (counts.includes(data.counted_to) ? "+" : "");
  };
  const pages = Math.ceil(data.total / PAGE);
  const turn = (to: number) => navigate("runs", "", { status, page: String(to + 1) });
  return (
    <Page
      title="Runs"
      detail={<span className="truncate mono">{store}</span>}
      actions={pages > 1 && <Pager page={page} pages={pages} onPage={turn} />}
    >
      {all > 0 && (
        <nav className="run-tabs" aria-label="Status">
          {[undefined, ...STATUSES].map((each) => (
            <a
              key={each ?? "all"}
              href={href("runs", "", { status: each })}
              aria-current={each === status ? "page" : undefined}
            >
              {each ?? "all"} <small>{tally(each ? [each] : STATUSES)}</small>
            </a>
          ))}
        </nav>
      )}
      {all === 0 ? (
        <Empty icon={History} title="No runs yet">
          Open a graph and press Run. Runs that the command line or a worker makes in this store
          appear here too.
        </Empty>
      ) : data.runs.length === 0 ? (
        <Empty
          icon={History}
          title={data.total ? "No runs on this page" : `No ${status ?? "such"} runs`}
          actions={<LinkButton href={href("runs")}>Show all runs</LinkButton>}
        />
      ) : (
        <div className="run-table card">
          <table>
            <thead>
              <tr>
                {["Graph", "Status", "Steps", "Run", "Session", "Started", "Updated"].map(
                  (name) => (
                    <th key={name}>{name}</th>
                  ),
                )}
              </tr>
            </thead>
            <tbody>
              {data.runs.map((run) => (
                <tr key={run.run_id}>
                  <td className="truncate">
                    <a href={href("run", run.run_id)}>{run.graph}</a>
                  </td>
                  <td>
                    <Badge status={standing(run)} />
                  </td>
                  <td>{count(run.steps)}</td>
                  <td className="truncate mono">{run.run_id}</td>
                  <td className="truncate">{run.session_id ?? "–"}</td>
                  <td>
                    <When time={run.created} />
                  </td>
                  <td>
                    <When time={run.updated} />
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
    </Page>
  );
}
