// Removes work that Gemini repeats for each session, although its inputs cannot have changed.
import fs from "node:fs";
import path from "node:path";

import { gemini, wrapFunction } from "./symbols.mjs";

/** Only the policies and skills in Gemini's installation are cached. The user's are always read. */
const getBundled = createCache();
const getSkillsDirectory = () =>
  path.join(path.dirname(gemini.DEFAULT_CORE_POLICIES_DIR), "builtin");

/** Does the part of the first session's work that depends on no environment or directory. */
export async function fillCaches() {
  const policiesDirectory = gemini.DEFAULT_CORE_POLICIES_DIR;
  const skillsDirectory = getSkillsDirectory();
  await Promise.allSettled([
    getBundled(policiesDirectory, () =>
      gemini.loadPoliciesFromToml([policiesDirectory], () => gemini.DEFAULT_POLICY_TIER),
    ),
    getBundled(skillsDirectory, () => gemini.loadSkillsFromDir(skillsDirectory)),
    gemini.initializeShellParsers(),
    new Response("").text(), // Loads Node's HTTP client.
  ]);
}

export function installCaches() {
  // This lookup takes a file lock, on which concurrent sessions would back off.
  const getProjectId = createCache();
  wrapFunction(gemini.ProjectRegistry.prototype, "getShortId", (getShortId, projectPath) =>
    getProjectId(projectPath, () => getShortId(projectPath)),
  );

  // Gemini's start-up runs git twice for this.
  const getWorktreeSettings = createCache();
  wrapFunction(gemini, "resolveWorktreeSettings", (resolveSettings, cwd) =>
    getWorktreeSettings(cwd, () => resolveSettings(cwd)),
  );

  const policiesDirectory = gemini.DEFAULT_CORE_POLICIES_DIR;
  wrapFunction(gemini, "loadPoliciesFromToml", async (loadPolicies, directories, getTier) => {
    const results = await Promise.all(
      directories.map((/** @type {string} */ directory) => {
        const load = () => loadPolicies([directory], getTier);
        return directory === policiesDirectory ? getBundled(directory, load) : load();
      }),
    );
    /** @param {string} key */
    const collect = (key) => results.flatMap((result) => result[key]).map((item) => ({ ...item }));
    return { rules: collect("rules"), checkers: collect("checkers"), errors: collect("errors") };
  });
  const skillsDirectory = getSkillsDirectory();
  wrapFunction(gemini, "loadSkillsFromDir", async (loadSkills, directory) =>
    directory === skillsDirectory
      ? structuredClone(await getBundled(directory, () => loadSkills(directory)))
      : loadSkills(directory),
  );

  // A glob allocates large caches even for a directory that does not exist.
  wrapFunction(gemini.FileCommandLoader.prototype, "getCommandDirectories", (getDirectories) =>
    getDirectories().filter((/** @type {{path: string}} */ { path }) => fs.existsSync(path)),
  );
}

/** Returns a function that calls `load` once for each key, and again after a failure. */
function createCache() {
  const results = new Map();
  return (/** @type {string} */ key, /** @type {() => Promise<any>} */ load) => {
    if (!results.has(key)) {
      results.set(key, load());
      results.get(key).catch(() => results.delete(key));
    }
    return results.get(key);
  };
}
