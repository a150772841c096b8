import "./ui.css";

export * from "./controls";
export * from "./overlays";
export * from "./states";
