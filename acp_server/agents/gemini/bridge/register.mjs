// The entry point, which Node loads through `NODE_OPTIONS=--import=...`. It has no effect until
// Gemini's bundle is loaded, so a wrapper script may run other Node programs first.
import module from "node:module";

import { fillCaches } from "./caches.mjs";
import { installBridge } from "./install.mjs";
import { HOOK_KEY, instrumentSource } from "./source_hook.mjs";
import { prepareSpare } from "./spare.mjs";
import { bindModule, findMissingSymbols, gemini, wrapFunction } from "./symbols.mjs";

/** EX_CONFIG. The daemon then runs the tested version of Gemini CLI. */
const INCOMPATIBLE_EXIT_CODE = 78;

/** @type {(bridgeUrl: string) => import("./install.mjs").LaunchOptions} */
const parseOptions = (bridgeUrl) =>
  JSON.parse(new URL(bridgeUrl).searchParams.get("options") ?? "{}");

const options = parseOptions(import.meta.url);
const waitForAssignment = options.spareNode && (await prepareSpare(options.spareNode));

/** @type {(moduleName: string, exports: any, locals: any) => void} */
function onModuleEvaluated(moduleName, exports, locals) {
  bindModule(moduleName, exports, locals);
  if (moduleName !== "cli") return;
  const missingSymbols = findMissingSymbols();
  if (missingSymbols.length) {
    process.stderr.write(`The bridge needs these symbols: ${missingSymbols.join(", ")}\n`);
    process.exit(INCOMPATIBLE_EXIT_CODE);
  }
  if (!waitForAssignment) return installBridge(options, import.meta.url);
  wrapFunction(gemini, "main", async (main) => {
    await fillCaches();
    const bridgeUrl = await waitForAssignment();
    installBridge(parseOptions(bridgeUrl), bridgeUrl);
    return main();
  });
}

Reflect.set(globalThis, Symbol.for(HOOK_KEY), onModuleEvaluated);

if (module.registerHooks) {
  if (options.compileCache) {
    // NODE_COMPILE_CACHE would be inherited by tools. Node saves the cache only at a clean exit.
    module.enableCompileCache(options.compileCache);
    setTimeout(module.flushCompileCache, 5000).unref();
  }
  module.registerHooks({
    load: (url, context, nextLoad) => instrumentSource(url, nextLoad(url, context)),
  });
} else {
  // Gemini's sandbox image has Node.js 20.
  module.register("./source_hook.mjs", import.meta.url);
}
