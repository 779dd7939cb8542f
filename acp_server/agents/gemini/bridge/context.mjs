// Lets process-wide hooks and events find the session on whose behalf Gemini's code is running.
import { AsyncLocalStorage } from "node:async_hooks";

/** @type {AsyncLocalStorage<import("./session.mjs").Session>} */
export const currentSession = new AsyncLocalStorage();
