import { CircleAlert, CircleCheck, X } from "lucide-react";
import { type ReactNode, useEffect, useId, useRef, useSyncExternalStore } from "react";
import { Button, IconButton } from "./controls";

interface DialogProps {
  title: string;
  onClose: () => void;
  /** Called by Enter, and by a button of type `submit`. */
  onSubmit?: () => void;
  actions?: ReactNode;
  wide?: boolean;
  children: ReactNode;
}

/** Modal, and open for as long as it is rendered. The focus goes to `data-autofocus`, if any. */
export function Dialog({ title, onClose, onSubmit, actions, wide, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useEffect(() => {
    const before = document.activeElement;
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>("[data-autofocus]")?.focus();
    return () => void (before instanceof HTMLElement && before.focus());
  }, []);
  return (
    <dialog
      ref={dialog}
      className={wide ? "dialog wide" : "dialog"}
      aria-labelledby={id}
      onClose={onClose}
      onKeyDown={(event) => event.stopPropagation()}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          event.stopPropagation();
          onSubmit?.();
        }}
      >
        <h2 id={id}>{title}</h2>
        <div className="dialog-body">{children}</div>
        {actions && <footer>{actions}</footer>}
        <IconButton icon={X} label="Close" className="dialog-close" onClick={onClose} />
      </form>
    </dialog>
  );
}

interface Question {
  title: string;
  message: string;
  /** The words on the two buttons. */
  action: string;
  cancel?: string;
  danger?: boolean;
}

interface Toast {
  id: number;
  text: string;
  failed: boolean;
}

let shown: { toasts: Toast[]; question?: Question & { answer: (yes: boolean) => void } } = {
  toasts: [],
};
let changed = () => {};
let toastCount = 0;

function show(changes: Partial<typeof shown>) {
  shown = { ...shown, ...changes };
  changed();
}

export function confirm(question: Question): Promise<boolean> {
  shown.question?.answer(false);
  return new Promise((resolve) => {
    const answer = (yes: boolean) => {
      show({ question: undefined });
      resolve(yes);
    };
    show({ question: { ...question, answer } });
  });
}

const dismiss = (id: number) => show({ toasts: shown.toasts.filter((each) => each.id !== id) });

/** Says briefly that something is done or, given an error, that it failed. */
export function toast(what: unknown) {
  const failed = what instanceof Error;
  const [id, text] = [++toastCount, failed ? what.message : String(what)];
  const others = shown.toasts.filter((each) => each.text !== text).slice(-2);
  show({ toasts: [...others, { id, text, failed }] });
  setTimeout(() => dismiss(id), failed ? 12000 : 3000);
}

function subscribe(listener: () => void) {
  changed = listener;
  return () => void (changed = () => {});
}

/** Where `confirm` and `toast` appear. The shell renders it once. */
export function Overlays() {
  const { toasts, question } = useSyncExternalStore(subscribe, () => shown);
  return (
    <>
      {question && (
        <Dialog
          title={question.title}
          onClose={() => question.answer(false)}
          actions={
            <>
              <Button onClick={() => question.answer(false)}>{question.cancel ?? "Cancel"}</Button>
              <Button
                variant={question.danger ? "danger" : "primary"}
                onClick={() => question.answer(true)}
              >
                {question.action}
              </Button>
            </>
          }
        >
          <p className="prose">{question.message}</p>
        </Dialog>
      )}
      <div className="toasts" aria-live="polite">
        {toasts.map(({ id, text, failed }) => (
          <div key={id} className="toast" data-status={failed ? "failed" : "completed"}>
            {failed ? <CircleAlert /> : <CircleCheck />}
            <p className="prose">{text}</p>
            <IconButton icon={X} label="Dismiss" onClick={() => dismiss(id)} />
          </div>
        ))}
      </div>
    </>
  );
}
