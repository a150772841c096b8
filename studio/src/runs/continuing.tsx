import { GitBranch, Play } from "lucide-react";
import { type Run, api } from "../api";
import { count } from "../format";
import { navigate } from "../router";
import { Button, Dialog, Notice } from "../ui";
import { useWorkspace } from "../workspace";
import { useBackend, withConsent } from "./driving";
import { useStateEntry } from "./entry";
import { useAction } from "./hooks";

export function ForkDialog(props: { run: Run; step: number; onClose: () => void }) {
  const { run, step, onClose } = props;
  const { refresh } = useWorkspace();
  const { backend, field } = useBackend(run.run_id, run.backend);
  const state = useStateEntry(`fork.${run.run_id}`, "Written over the state of that moment.");
  const { busy, error, attempt } = useAction();

  function fork() {
    const given = state.read();
    if (!given) return;
    attempt(async () => {
      const made = await withConsent(run, (allow_changed) =>
        api.fork(run.run_id, step, { backend, state: given, allow_changed }),
      );
      if (made) navigate("run", made.run_id);
      refresh();
    });
  }

  return (
    <Dialog
      title={`Fork from step ${count(step)}`}
      onClose={onClose}
      onSubmit={fork}
      actions={
        <>
          <Button onClick={onClose}>Cancel</Button>
          <Button type="submit" variant="primary" icon={GitBranch} busy={busy}>
            Start fork
          </Button>
        </>
      }
    >
      <p className="muted">A new run begins where this step began. This run stays as it is.</p>
      {state.field}
      {field}
      {error && <Notice tone="error">{error.message}</Notice>}
    </Dialog>
  );
}

const RESUMING: Partial<Record<Run["status"], string>> = {
  queued: "This run waits for a worker. Studio can drive it instead.",
  running: "This run has lost its driver. Resuming runs the tasks that were under way again.",
  failed: "Resuming tries the failed tasks again. Those that finished do not run again.",
};

/** For a run that has stopped for another reason than a question. */
export function ResumeForm({ run, onDone }: { run: Run; onDone: () => void }) {
  const { backend, field } = useBackend(run.run_id, run.backend);
  const { busy, error, attempt } = useAction();
  const resume = () =>
    withConsent(run, (allow_changed) => api.resume(run.run_id, { backend, allow_changed }));
  return (
    <section className="resume" aria-label="Resume">
      <p className="muted">{RESUMING[run.status]}</p>
      {error && <Notice tone="error">{error.message}</Notice>}
      <footer className="form-footer">
        {field}
        <Button
          variant="primary"
          icon={Play}
          busy={busy}
          onClick={() => attempt(() => resume().then(onDone))}
        >
          Resume
        </Button>
      </footer>
    </section>
  );
}
