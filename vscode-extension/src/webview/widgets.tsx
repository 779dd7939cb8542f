import { useContext } from "preact/hooks";
import type { RecoveryAction } from "../shared/messages";
import { postToHost } from "./host";
import { CwdContext, getDisplayPath } from "./paths";

const ACTION_LABELS: Record<RecoveryAction, string> = {
  retry: "Try again",
  fork: "Fork it",
  setApiKey: "Enter an API key",
  signIn: "Sign in with Gemini CLI",
  installPython: "Get Python",
  installNode: "Get Node.js",
  setPath: "Set the broker's path",
  openFolder: "Open a folder",
};

export function Icon({ name }: { name: string }) {
  const spin = name === "loading" ? " codicon-modifier-spin" : "";
  return <i class={`codicon codicon-${name}${spin}`} aria-hidden="true" />;
}

export function IconButton(props: {
  icon: string;
  label: string;
  onClick: () => void;
  disabled?: boolean;
}) {
  const { icon, label, onClick, disabled } = props;
  return (
    <button
      class={`icon codicon codicon-${icon}`}
      title={label}
      aria-label={label}
      disabled={disabled}
      onClick={ignoreRepeatedClick(onClick)}
    />
  );
}

export function RecoveryButtons({ actions }: { actions: RecoveryAction[] }) {
  return actions.map((action, index) => (
    <button
      class={index ? "secondary" : "primary"}
      onClick={ignoreRepeatedClick(() => postToHost("runRecoveryAction", action))}
    >
      {ACTION_LABELS[action]}
    </button>
  ));
}

/** A link to `path`, which opens it by default. If it overflows, the start of the path is truncated. */
export function FileLink({
  path,
  line,
  onClick = () => postToHost("openFile", path, line),
}: {
  path: string;
  line?: number;
  onClick?: () => void;
}) {
  const cwd = useContext(CwdContext);
  return (
    <button class="link" title={path} onClick={onClick}>
      <span class="path">
        <bdi dir="ltr">{getDisplayPath(path, cwd)}</bdi>
      </span>
    </button>
  );
}

/** Returns a click handler that ignores the second and later clicks of a multi-click. */
export function ignoreRepeatedClick(handler: () => void): (event: MouseEvent) => void {
  return (event) => {
    if (event.detail <= 1) handler();
  };
}
