// Every symbol of Gemini CLI that the bridge uses. Each module of the bundle is identified by a
// marker in its source, since its file name is a hash. Each symbol lists the members in use.

/** @type {Record<string, {marker: string, symbols: Record<string, string[]>}>} */
export const MODULES = {
  core: {
    marker: "\nvar Scheduler = class",
    symbols: {
      BaseLlmClient: ["generateContent"],
      BrowserManager: ["instances"],
      CONTENT_CHUNK_SIZE: [],
      ChatRecordingService: ["appendRecord", "getConversationFilePath"],
      CompressionStatus: ["COMPRESSED", "CONTENT_TRUNCATED", "NOOP"],
      Config: [
        ...["initialize", "refreshAuth", "dispose", "getExcludeTools", "getPolicyEngine"],
        ...["getApprovalMode", "setApprovalMode", "isPlanEnabled"],
        ...["getHookSystem", "setFileSystemService", "validatePathAccess"],
        ...["isBrowserLaunchSuppressed", "getMemoryBoundaryMarkers", "getFileFilteringOptions"],
        ...["getMessageBus", "getGeminiClient", "getToolRegistry", "getWorkspaceContext"],
        ...["getFileService", "getFileSystemService", "getMemoryContextManager", "getMcpServers"],
        ...["getWorktreeSettings", "getCheckpointingEnabled", "getGitService", "getTargetDir"],
        ...["getFolderTrust", "isTrustedFolder", "getModel", "setModel"],
        ...["getContentGenerator", "getGemini31LaunchedSync"],
        ...["getHasAccessToPreviewModel", "hasLatestFlashGAAccess", "hasLatestFlashLiteGAAccess"],
        ...["getUseWriteTodos", "isTrackerEnabled", "getSkillManager", "isSkillsSupportEnabled"],
        ...["getAgentRegistry", "getMcpClientManager", "getPromptRegistry"],
        ...["sandboxPolicyManager", "setApprovedPlanPath"],
      ],
      ConsecaSafetyChecker: ["instance"],
      CoreEvent: [
        ...["ApprovalModeChanged", "RetryAttempt", "UserFeedback", "HookSystemMessage"],
        ...["ModelChanged", "MemoryChanged", "AgentsRefreshed", "McpProgress"],
      ],
      DEFAULT_CORE_POLICIES_DIR: [],
      DEFAULT_POLICY_TIER: [],
      DiscoveredMCPToolInvocation: ["allowlist", "execute"],
      EditToolInvocation: ["execute", "shouldConfirmExecute"],
      ExecutionLifecycleService: ["injectionService"],
      FatalInputError: [],
      FileDiscoveryService: ["shouldIgnoreFile"],
      FolderTrustDiscoveryService: ["discover"],
      GeminiChat: ["addHistory", "processStreamResponse", "recordCompletedToolCalls"],
      GeminiClient: [
        "initialize",
        "resumeChat",
        "resetChat",
        "tryCompressChat",
        "sendMessageStream",
        "setTools",
        "getChat",
        "addHistory",
        "setHistory",
        "updateSystemInstruction",
      ],
      HookSystem: ["fireSessionStartEvent", "fireSessionEndEvent", "getAllHooks"],
      LlmRole: ["MAIN", "UTILITY_COMPRESSOR"],
      LoggingContentGenerator: ["getWrapped", "generateContentStream"],
      LoopDetectionService: [
        ...["truncateAndUpdate", "analyzeContentChunksForLoop"],
        ...["hasMoreChunksToProcess", "isLoopDetectedForChunk"],
      ],
      MAX_HISTORY_LENGTH: [],
      McpClient: ["connect", "discoverInto", "getServerName", "getStatus"],
      MemoryContextManager: ["discoverMemoryPaths", "discoverContext", "getLoadedPaths"],
      MessageBus: ["publish", "subscribe"],
      MessageBusType: ["TOOL_CALLS_UPDATE", "TOOL_CONFIRMATION_RESPONSE", "UPDATE_POLICY"],
      PolicyEngine: ["check", "getRules", "addRule", "removeRulesBySource"],
      ProjectRegistry: ["getShortId"],
      PromptProvider: ["getCoreSystemPrompt"],
      REFERENCE_CONTENT_START: [],
      RemoteAgentInvocation: ["sessionState"],
      RemoteSessionInvocation: ["sessionState"],
      SandboxPolicyManager: ["addSessionApproval"],
      Scheduler: ["schedule", "dispose"],
      SchedulerStateManager: ["toCancelled"],
      ShellExecutionService: ["execute", "backgroundProcessHistory"],
      ShellToolInvocation: ["execute"],
      SkillManager: ["getDisplayableSkills", "isAdminEnabled"],
      Storage: ["getGlobalGeminiDir", "getProjectTempDir", "isWorkspaceHomeDir"],
      ToolRegistry: ["getAllToolNames", "getAllTools", "getToolsByServer"],
      TopicState: ["setTopic", "reset"],
      UserAccountManager: ["getCachedGoogleAccount"],
      WorkspaceContext: ["getDirectories", "addDirectory", "addReadOnlyPath"],
      WriteFileToolInvocation: ["execute", "shouldConfirmExecute"],
      buildArgsPatterns: [],
      checkPolicy: [],
      clearCachedCredentialFile: [],
      compileGeneratedPattern: [],
      convertSessionToClientHistory: [],
      coreEvents: [],
      createPolicyUpdater: [],
      createWorkingStdio: [],
      fetchCachedCredentialsList: [],
      getAllGeminiMdFilenames: [],
      getAuthTypeFromEnv: [],
      getEnvironmentMemoryPaths: [],
      getErrorStatus: [],
      getOauthClient: [],
      getResponseText: [],
      getToolCallContext: [],
      initializeShellParsers: [],
      isWithinRoot: [],
      loadConversationRecord: [],
      loadPoliciesFromToml: [],
      loadSkillsFromDir: [],
      loadTrustedFolders: [],
      processSingleFileContent: [],
      promptIdContext: [],
      readFileWithEncoding: [],
      readPathFromWorkspace: [],
      recordToolCallInteractions: [],
      renderFinalShell: [],
      sanitizeEnvironment: [],
      resolveModel: [],
      tokenLimit: [],
    },
  },
  settings: {
    marker: "\nfunction findEnvFile(",
    symbols: {
      dotenv: ["parse"],
      isWorkspaceTrusted: [],
      loadEnvironment: [],
      loadSettings: [],
      parseRetentionPeriod: [],
      validateRetentionConfig: [],
    },
  },
  commands: {
    marker: "\nvar FileCommandLoader = class",
    symbols: {
      CommandService: ["create", "getCommands"],
      FileCommandLoader: ["loadCommands", "getCommandDirectories", "parseAndAdaptFile"],
      McpPromptLoader: ["loadCommands"],
      import_toml: ["default"],
      validateAuthMethod: [],
    },
  },
  cli: {
    marker: "\nasync function runAcpClient(",
    symbols: {
      CommandHandler: ["getAvailableCommands", "handleCommand"],
      buildAvailableModels: [],
      buildAvailableModes: [],
      loadCliConfig: [],
      main: [],
      mergeExcludeTools: [],
      readStdin: [],
      resolveWorktreeSettings: [],
      runAcpClient: [],
      runExitCleanup: [],
      start_sandbox: [],
      startAutoMemoryIfEnabled: [],
      toAcpToolKind: [],
      toPermissionOptions: [],
    },
  },
};

/**
 * Gemini's symbols by name. Assigning to one replaces it inside Gemini.
 * @type {Record<string, any>}
 */
export const gemini = {};

/**
 * Adds the symbols of an evaluated module to `gemini`.
 * @type {(moduleName: string, exports: any, locals: any) => void}
 */
export function bindModule(moduleName, exports, locals) {
  for (const name of Object.keys(MODULES[moduleName].symbols)) {
    Object.defineProperty(gemini, name, {
      // The bundler renames a local binding on a collision, but never its export.
      get: () => (name in exports ? exports : locals)[name],
      set(value) {
        locals[name] = value;
      },
    });
  }
}

/** Returns the symbols and members that this Gemini CLI lacks. */
export function findMissingSymbols() {
  const entries = Object.values(MODULES).flatMap(({ symbols }) => Object.entries(symbols));
  return entries.flatMap(([name, members]) => {
    try {
      const symbol = gemini[name];
      if (symbol === undefined) return [name];
      const missing = members.filter((key) => !(key in symbol || key in (symbol.prototype ?? {})));
      return missing.map((member) => `${name}.${member}`);
    } catch {
      return [name];
    }
  });
}

/**
 * Replaces the function `owner[name]` by `wrapper`, which gets the original as its first argument.
 * @param {any} owner
 * @param {string} name
 * @param {(this: any, original: (...args: any[]) => any, ...args: any[]) => any} wrapper
 */
export function wrapFunction(owner, name, wrapper) {
  const original = owner[name];
  /** @type {(this: any, ...args: any[]) => any} */
  owner[name] = function (...args) {
    return wrapper.call(this, original.bind(this), ...args);
  };
}
