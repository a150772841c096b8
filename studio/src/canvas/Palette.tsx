import { memo } from "react";
import { KINDS, type KindName } from "./kinds";

export const DRAGGED_KIND = "application/x-harnest-kind";

interface Props {
  hasBegin: boolean;
  onAdd: (kind: KindName) => void;
}

export const Palette = memo(({ hasBegin, onAdd }: Props) => (
  <div className="palette card" role="group" aria-label="Add a node">
    <h2>Add a node</h2>
    {(Object.keys(KINDS) as KindName[]).map((kind) => {
      const { title, about, icon: Icon } = KINDS[kind];
      const isTaken = kind === "begin" && hasBegin;
      return (
        <button
          key={kind}
          type="button"
          data-kind={kind}
          title={isTaken ? about : `${about} Click, or drag onto the canvas.`}
          disabled={isTaken}
          draggable={!isTaken}
          onDragStart={(event) => event.dataTransfer.setData(DRAGGED_KIND, kind)}
          onClick={() => onAdd(kind)}
        >
          <span className="kind-icon">
            <Icon />
          </span>
          {title}
        </button>
      );
    })}
  </div>
));
