import { Moon, Sun } from "lucide-react";
import { useState, useSyncExternalStore } from "react";
import { IconButton } from "../ui";

const KEY = "harnest.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function apply(theme: string | null) {
  document.documentElement.dataset.theme = theme ?? "system";
}

apply(localStorage.getItem(KEY));

function subscribe(listener: () => void) {
  systemIsDark.addEventListener("change", listener);
  return () => systemIsDark.removeEventListener("change", listener);
}

export function ThemeToggle() {
  const system = useSyncExternalStore(subscribe, () => (systemIsDark.matches ? "dark" : "light"));
  const [chosen, setChosen] = useState(localStorage.getItem(KEY));
  const other = (chosen ?? system) === "dark" ? "light" : "dark";

  function toggle() {
    // Choosing the system's theme goes back to following the system.
    const theme = other === system ? null : other;
    if (theme) localStorage.setItem(KEY, theme);
    else localStorage.removeItem(KEY);
    apply(theme);
    setChosen(theme);
  }

  return (
    <IconButton
      icon={other === "dark" ? Moon : Sun}
      label={`Use the ${other} theme`}
      onClick={toggle}
    />
  );
}
