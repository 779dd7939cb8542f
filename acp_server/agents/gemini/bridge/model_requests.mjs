// What a session changes in its requests to the model: tools, system prompt and thinking level.
import { currentSession } from "./context.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

const ASK_USER_TOOL = "ask_user";
const MODEL_ALIASES = ["pro", "flash", "flash-lite"];

/** @type {WeakMap<object, import("./session.mjs").Session>} */
const sessionByConfig = new WeakMap();

export function installModelRequestHooks() {
  // Gemini excludes this tool over ACP. The user's own exclusions are in the settings.
  wrapFunction(gemini, "mergeExcludeTools", (merge, settings, extraExcludes = []) =>
    merge(
      settings,
      extraExcludes.filter((/** @type {string} */ name) => name !== ASK_USER_TOOL),
    ),
  );
  wrapFunction(gemini.Config.prototype, "getExcludeTools", function (getExcludeTools, ...args) {
    const session = sessionByConfig.get(this);
    const excluded = getExcludeTools(...args);
    return session?.turn?.isUnattended
      ? new Set([...excluded, ...session.attendedTools])
      : excluded;
  });
  wrapFunction(
    gemini.PromptProvider.prototype,
    "getCoreSystemPrompt",
    (buildPrompt, context, memory, isInteractive, ...args) => {
      // Only a subagent passes `isInteractive`.
      const custom =
        isInteractive === undefined && sessionByConfig.get(context.config)?.systemPrompt;
      if (custom && custom.mode === "override")
        return gemini.renderFinalShell(custom.text, memory, gemini.getAllGeminiMdFilenames());
      const prompt = buildPrompt(context, memory, isInteractive, ...args);
      return custom ? `${prompt}\n\n${custom.text}` : prompt;
    },
  );
  // Routing and quota fallback have chosen the model by now.
  wrapFunction(
    gemini.LoggingContentGenerator.prototype,
    "generateContentStream",
    (generate, request, promptId, role) => {
      const rules = role === gemini.LlmRole.MAIN ? currentSession.getStore()?.thinkingRules : [];
      const { thinkingConfig } = rules?.find(({ pattern }) => request.model.match(pattern)) ?? {};
      if (thinkingConfig) request = { ...request, config: { ...request.config, thinkingConfig } };
      return generate(request, promptId, role);
    },
  );
}

/** Call this before `session.config` is initialized. @param {import("./session.mjs").Session} session */
export function configureModelRequests(session) {
  const { config, host, attendedTools } = session;
  sessionByConfig.set(config, session);
  attendedTools.push(ASK_USER_TOOL);
  // Gemini declares this tool for every model family, but registers it only if it starts on 2.x.
  const isEnabled = host.settings.merged.useWriteTodos !== false && !config.isTrackerEnabled();
  if (isEnabled && !config.getUseWriteTodos()) {
    config.getUseWriteTodos = () => true;
    attendedTools.push("write_todos");
    // It changes nothing, but Gemini's built-in policies have no rule for it.
    config
      .getPolicyEngine()
      .addRule({ toolName: "write_todos", decision: "allow", priority: 1.05 });
  }
}

/**
 * Returns the API's models that serve each of `modelIds` and of Gemini's aliases.
 * @type {(config: any, modelIds: string[]) => Record<string, string[]>}
 */
export function resolveApiModels(config, modelIds) {
  /** @param {string} modelId */
  const resolve = (modelId) =>
    gemini.resolveModel(
      modelId,
      config.getGemini31LaunchedSync(),
      false,
      config.getHasAccessToPreviewModel(),
      config,
      config.hasLatestFlashGAAccess(),
      config.hasLatestFlashLiteGAAccess(),
    );
  return Object.fromEntries(
    [...modelIds, ...MODEL_ALIASES].map((id) => [
      id,
      (id.startsWith("auto") ? [id, "flash"] : [id]).map(resolve),
    ]),
  );
}
