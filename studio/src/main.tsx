import "@xyflow/react/dist/base.css";
import "./theme.css";
import { createRoot } from "react-dom/client";
import { App } from "./shell/App";

createRoot(document.getElementById("root")!).render(<App />);
