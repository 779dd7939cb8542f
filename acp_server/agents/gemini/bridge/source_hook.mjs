// Appends one statement to each of Gemini's modules that declares a symbol in use. The statement
// passes the module's exports, and accessors for its local bindings, to the bridge.
import { MODULES } from "./symbols.mjs";

export const HOOK_KEY = "gemini-broker.bridge";

/**
 * Returns `loaded`, with the statement appended if it is one of `MODULES`.
 * @param {string} url
 * @param {import("node:module").LoadFnOutput} loaded
 */
export function instrumentSource(url, loaded) {
  if (loaded.format !== "module" || !loaded.source || !/\/(chunk|gemini)-\w+\.js$/.test(url)) {
    return loaded;
  }
  const source = Buffer.isBuffer(loaded.source)
    ? loaded.source
    : Buffer.from(String(loaded.source));
  const match = Object.entries(MODULES).find(([, { marker }]) => source.includes(marker));
  if (!match) return loaded;
  const [moduleName, { symbols }] = match;
  const accessors = Object.keys(symbols).map(
    (name) => `get ${name}() { return ${name}; }, set ${name}(value) { ${name} = value; }`,
  );
  const statement = `
import * as __bridgeExports from ${JSON.stringify(url)};
globalThis[Symbol.for("${HOOK_KEY}")]("${moduleName}", __bridgeExports, { ${accessors} });`;
  return { ...loaded, source: Buffer.concat([source, Buffer.from(statement)]) };
}

/**
 * The same hook in the asynchronous form of `module.register`.
 * @type {import("node:module").LoadHook}
 */
export const load = async (url, context, nextLoad) =>
  instrumentSource(url, await nextLoad(url, context));
