import { createContext, useContext } from "react";
import type { Workspace } from "./api";

export interface Shared {
  workspace: Workspace;
  /** Call it after making a document or changing a run, so that the sidebar shows that at once. */
  refresh: () => void;
}

export const WorkspaceContext = createContext<Shared | null>(null);

export const useWorkspace = () => useContext(WorkspaceContext)!;
