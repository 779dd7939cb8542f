import { createContext } from "preact";

/** The working directory of the active chat. */
export const CwdContext = createContext<string | undefined>(undefined);

/** Returns `path` relative to `cwd`, or unchanged if it is outside `cwd`. */
export function getDisplayPath(path: string, cwd: string | undefined): string {
  const isInside = cwd && path.startsWith(cwd) && /[/\\]/.test(path.charAt(cwd.length));
  return isInside ? path.slice(cwd.length + 1) : path;
}
