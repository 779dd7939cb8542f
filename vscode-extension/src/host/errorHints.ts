// Maps an error to a message and recovery actions.
import { RequestError } from "@agentclientprotocol/sdk";
import { GEMINI_AGENT, isGemini } from "../shared/agents";
import { AUTH_REQUIRED_CODE, type ErrorHint } from "../shared/messages";

const NOT_FOUND_CODE = -32002;
const INVALID_PARAMS_CODE = -32602;
const MAX_DETAILS_LENGTH = 8000;

/** An error in the extension's prerequisites, with its own hint. */
export class SetupError extends Error {
  constructor(readonly hint: ErrorHint) {
    super(hint.message);
  }
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function isSessionNotFound(error: unknown): boolean {
  return error instanceof RequestError && error.code === NOT_FOUND_CODE;
}

export function isInvalidParams(error: unknown): boolean {
  return error instanceof RequestError && error.code === INVALID_PARAMS_CODE;
}

export function getErrorHint(error: unknown, agent = GEMINI_AGENT): ErrorHint {
  if (error instanceof SetupError) return error.hint;
  const message = getErrorMessage(error);
  if (error instanceof RequestError) {
    if (error.code === AUTH_REQUIRED_CODE) {
      if (!isGemini(agent)) return { summary: "sign-in required", message, actions: ["retry"] };
      return {
        summary: "sign-in required",
        message: "Sign in to use Gemini.",
        actions: ["setApiKey", "signIn"],
      };
    }
    const data = error.data as { missing?: string; canFork?: boolean } | undefined;
    if (data?.missing === "node")
      return { summary: "Node.js not found", message, actions: ["installNode", "retry"] };
    if (data?.canFork) return { summary: "session in use", message, actions: ["fork", "retry"] };
  }
  return { summary: "cannot start", message, actions: ["retry"] };
}

/** Converts a failed `execFile` of venv or pip. The message has the cause, not the command line. */
export function createInstallError(error: unknown): SetupError {
  // venv prints its errors to stdout, for example when Debian's python3-venv is missing.
  const { stdout = "", stderr = "" } = error as { stdout?: string; stderr?: string };
  const output = `${stdout}\n${stderr}`.trim() || getErrorMessage(error);
  const lastErrorLine = [...output.matchAll(/^error: (.+)/gim)].at(-1)?.[1];
  const firstSentence = output
    .split(/(?<=\.)\s/, 1)[0]!
    .replace(/\s+/g, " ")
    .slice(0, 300);
  return new SetupError({
    summary: "installation failed",
    message: `Cannot install the broker: ${lastErrorLine ?? firstSentence}`,
    details: output.slice(-MAX_DETAILS_LENGTH),
    actions: ["retry", "setPath"],
  });
}
