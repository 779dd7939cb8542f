// Checks parts of the bridge on Gemini's core module, without starting the CLI. Prints JSON.
// Arguments: the name of a check, and the path of Gemini's entry script.
import fs from "node:fs";
import { pathToFileURL } from "node:url";

import "../../../acp_server/agents/gemini/bridge/register.mjs";
import { currentSession } from "../../../acp_server/agents/gemini/bridge/context.mjs";
import { installIsolation } from "../../../acp_server/agents/gemini/bridge/isolation.mjs";
import { installLoopDetector } from "../../../acp_server/agents/gemini/bridge/loop_detector.mjs";
import { gemini } from "../../../acp_server/agents/gemini/bridge/symbols.mjs";

const [checkName, script] = process.argv.slice(2);
const [coreFile] = /dist-\w+\.js/.exec(fs.readFileSync(script, "utf8"));
await import(new URL(coreFile, pathToFileURL(script)));

/** Returns the chunks of a text with repetitions of many periods, cut at arbitrary positions. */
function generateChunks(seed) {
  const getRandom = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const generateText = (length) =>
    Array.from({ length }, () => "abcdefgh é\ud83d\ude00"[getRandom(12)]).join("");
  const markers = ["\n```\n", "\n# Title\n", "\n- item\n"];
  let text = "";
  while (text.length < 25_000) {
    const phrase = generateText(1 + getRandom(300));
    const hasGaps = getRandom(2);
    for (let count = getRandom(14); count > 0; count--) {
      text += phrase + (hasGaps ? generateText(getRandom(3) * getRandom(200)) : "");
    }
    if (!getRandom(12)) text += markers[getRandom(3)];
  }
  const chunks = [];
  for (let index = 0; index < text.length; index += chunks.at(-1).length) {
    chunks.push(text.substr(index, 1 + getRandom(getRandom(200) ? 150 : 7000)));
  }
  return chunks;
}

/** Returns, for each chunk of each text, the result and the position that the detector reached. */
function listResults() {
  return Array.from({ length: 12 }, (_, index) => {
    const detector = new gemini.LoopDetectionService({});
    return generateChunks(index + 1).map((chunk) => {
      const result = [detector.checkContentLoop(chunk), detector.lastContentIndex];
      // A detector stays at a loop that it has found, so half of the runs step over it.
      if (result[0] && index % 2) detector.lastContentIndex += 400;
      return result;
    });
  }).flat();
}

const checks = {
  loopDetector() {
    const expected = listResults();
    installLoopDetector();
    return { expected, actual: listResults() };
  },

  /** Returns the names of the state that two sessions share, and who received an event. */
  isolation() {
    const getters = {
      allowlist: () => gemini.DiscoveredMCPToolInvocation.allowlist,
      remoteAgents: () => gemini.RemoteAgentInvocation.sessionState,
      remoteSessions: () => gemini.RemoteSessionInvocation.sessionState,
      injectionService: () => gemini.ExecutionLifecycleService.injectionService,
      safetyChecker: () => gemini.ConsecaSafetyChecker.getInstance(),
    };
    const sessions = [{ id: "first" }, { id: "second" }];
    const listShared = () =>
      Object.keys(getters).filter((name) => {
        const [first, second] = sessions.map((session) =>
          currentSession.run(session, getters[name]),
        );
        return first === second;
      });
    const sharedBefore = listShared();
    installIsolation();
    const receivers = [];
    for (const session of sessions) {
      currentSession.run(session, () => {
        gemini.ExecutionLifecycleService.setInjectionService({});
        gemini.coreEvents.on(gemini.CoreEvent.ModelChanged, () => receivers.push(session.id));
      });
    }
    currentSession.run(sessions[1], () => gemini.coreEvents.emitModelChanged("model"));
    return { sharedBefore, sharedAfter: listShared(), receivers };
  },
};

process.stdout.write(JSON.stringify(checks[checkName]()));
