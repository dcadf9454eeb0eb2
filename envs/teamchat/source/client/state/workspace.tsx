import {
  createContext,
  useContext,
  useEffect,
  useState,
  type ReactNode,
} from "react";
import type { Workspace } from "../types";
import { connect } from "./connection";

const WorkspaceContext = createContext<Workspace | null>(null);

export function WorkspaceProvider({ children }: { children: ReactNode }) {
  const [workspace, setWorkspace] = useState<Workspace | null>(null);
  const [lost, setLost] = useState(false);

  useEffect(() => {
    return connect(setWorkspace, () => setLost(true));
  }, []);

  return (
    <WorkspaceContext value={workspace}>
      {lost && (
        <p className="offline" role="alert">
          The connection was lost. <a href={location.pathname}>Reconnect</a>
        </p>
      )}
      {workspace ? children : <p className="empty">Loading…</p>}
    </WorkspaceContext>
  );
}

export function useWorkspace(): Workspace {
  const workspace = useContext(WorkspaceContext);
  if (!workspace) {
    throw new Error("useWorkspace needs a WorkspaceProvider.");
  }
  return workspace;
}
