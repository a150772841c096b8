import { type LucideIcon, Plus, Repeat, Split, UserCheck } from "lucide-react";
import { useWorkspace } from "../workspace";

const ICONS: Record<string, LucideIcon> = {
  draft_and_judge: Repeat,
  map_and_reduce: Split,
  approval: UserCheck,
};

export function Home({ onNew }: { onNew: (starter: string) => void }) {
  const { workspace } = useWorkspace();
  return (
    <div className="page-body">
      <div className="home">
        <h1>Draw a graph, and watch it run</h1>
        <p className="muted">
          {workspace.sources.length
            ? "Open one from the sidebar, or begin a new one."
            : "This folder has no graphs yet."}{" "}
          The starters run as they are, with no model or key.
        </p>
        <div className="home-starters">
          {workspace.starters.map(({ id, title, description }) => {
            const Icon = ICONS[id] ?? Plus;
            return (
              <button key={id} type="button" className="card" onClick={() => onNew(id)}>
                <span className="empty-icon">
                  <Icon />
                </span>
                <strong>{title}</strong>
                <span className="muted">{description}</span>
              </button>
            );
          })}
        </div>
        <dl className="muted">
          <dt>Documents</dt>
          <dd className="mono">{workspace.folder}</dd>
          <dt>Runs</dt>
          <dd className="mono">{workspace.store}</dd>
        </dl>
      </div>
    </div>
  );
}
