// Shell commands: their live output, their exit status, and the end of the jobs that they start.
import { spawn } from "node:child_process";

import { INVALID_PARAMS, RpcError } from "./connection.mjs";
import { currentSession } from "./context.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

/** Kills the groups on the last line that it read, once its stdin closes with Gemini's exit. */
const WATCHDOG_SCRIPT =
  'while read -r line; do groups=$line; done; [ -z "$groups" ] || kill -KILL $groups';
const PRUNE_INTERVAL_MS = 5000;
const STOP_TIMEOUT_MS = 2000;
const TEMPLATE_COMMAND_TIMEOUT_MS = 300_000;

/**
 * Each command runs in a process group of its own. These are the live ones, by id.
 * A group is a job from when its tool call has returned until it is stopped.
 * @type {Map<number, {session?: object, command: string, isJob: boolean}>}
 */
const processGroups = new Map();
/** @type {import("node:child_process").ChildProcess | undefined} */
let watchdog;

export function installShellHook() {
  wrapFunction(
    gemini.ShellExecutionService,
    "execute",
    async (execute, command, cwd, onEvent, signal, ...args) => {
      const session = currentSession.getStore();
      const callId = gemini.getToolCallContext()?.callId;
      const turn = session?.turn;
      if (turn && !callId) {
        // Gemini runs the `!{...}` of a custom command with a signal that never aborts.
        signal = AbortSignal.any([turn.signal, AbortSignal.timeout(TEMPLATE_COMMAND_TIMEOUT_MS)]);
      }
      const cancellation = turn?.toolCalls.getState(callId)?.cancellation;
      if (cancellation) signal = AbortSignal.any([signal, cancellation.signal]);
      /** @param {any} event */
      const forwardEvent = (event) => {
        if (event.type === "data") turn?.toolCalls.appendOutput(callId, event.chunk);
        if (event.type === "binary_detected")
          turn?.toolCalls.appendOutput(callId, "[binary output]\n");
        if (event.type === "exit") turn?.toolCalls.setExitStatus(callId, event);
        onEvent(event);
      };
      const handle = await execute(command, cwd, forwardEvent, signal, ...args);
      if (handle.pid && process.platform !== "win32") {
        // Gemini has wrapped the `command` of a tool call in a script.
        const typedCommand = turn?.toolCalls.getState(callId)?.command ?? command;
        const group = { session, command: typedCommand, isJob: false };
        processGroups.set(handle.pid, group);
        updateWatchdog();
        const onReturn = () => {
          group.isJob = true;
          updateWatchdog();
        };
        handle.result.then(onReturn, onReturn);
      }
      return handle;
    },
  );
}

/** Stops one running command. Its turn goes on. @type {(session: import("./session.mjs").Session, callId: string) => void} */
export function cancelCommand(session, callId) {
  const state = session.turn?.toolCalls.getState(callId);
  if (state?.status !== "executing" || !state.cancellation) {
    throw new RpcError(INVALID_PARAMS, `No command is running with the toolCallId ${callId}.`);
  }
  state.cancellation.abort();
}

/** @param {object} session */
export function listJobs(session) {
  return [...processGroups]
    .filter(([pid, group]) => group.session === session && group.isJob && signalGroup(pid, 0))
    .map(([pid, { command }]) => ({ pid, command }));
}

/** Sends SIGTERM to a job of `session`, and SIGKILL after a timeout. @type {(session: object, pid: number) => void} */
export function stopJob(session, pid) {
  const group = processGroups.get(pid);
  if (!group || !listJobs(session).some((job) => job.pid === pid)) {
    throw new RpcError(INVALID_PARAMS, `The session has no background job with pid ${pid}.`);
  }
  group.isJob = false;
  signalGroup(pid, "SIGTERM");
  const killGroup = () => processGroups.get(pid) === group && signalGroup(pid, "SIGKILL");
  setTimeout(killGroup, STOP_TIMEOUT_MS).unref();
}

/** Kills every command and background job of `session`. @param {object} session */
export function killJobs(session) {
  for (const [groupId, group] of processGroups) {
    if (group.session === session) {
      signalGroup(groupId, "SIGKILL");
      processGroups.delete(groupId);
    }
  }
  if (watchdog) updateWatchdog();
}

/** Returns false if the group is empty. @type {(groupId: number, signal: string | 0) => boolean} */
function signalGroup(groupId, signal) {
  try {
    return process.kill(-groupId, signal);
  } catch {
    return false;
  }
}

/** Forgets empty groups, whose ids the system may reuse, and sends the rest to the watchdog. */
function updateWatchdog() {
  for (const groupId of processGroups.keys()) {
    if (!signalGroup(groupId, 0)) processGroups.delete(groupId);
  }
  if (!watchdog) {
    watchdog = spawn("/bin/sh", ["-c", WATCHDOG_SCRIPT], {
      stdio: ["pipe", "ignore", "ignore"],
      detached: true,
      env: {},
    });
    watchdog.unref();
    watchdog.stdin?.on("error", () => (watchdog = undefined));
    setInterval(() => processGroups.size && updateWatchdog(), PRUNE_INTERVAL_MS).unref();
  }
  watchdog.stdin?.write(`${[...processGroups.keys()].map((groupId) => -groupId).join(" ")}\n`);
}
