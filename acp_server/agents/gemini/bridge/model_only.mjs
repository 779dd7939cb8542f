// Gemini's API client without a session: no tool, hook, extension, context file or chat file.
import { randomUUID } from "node:crypto";
import path from "node:path";

import { signIn } from "./auth.mjs";
import { INTERNAL_ERROR, RpcError } from "./connection.mjs";
import { gemini } from "./symbols.mjs";

/** @param {import("./session.mjs").Host} host */
export function createModelOnlyMethods({ connection, argv }) {
  /** @type {Promise<{config: any, settings: any}> | undefined} */
  let pendingClient;

  function getClient() {
    pendingClient ??= createClient(argv).catch((error) => {
      pendingClient = undefined;
      throw error;
    });
    return pendingClient;
  }

  /** Lists Gemini's models and `extraModels`. @param {{extraModels: string[]}} params */
  async function listModels({ extraModels }) {
    const { config, settings } = await getClient();
    const { availableModels } = gemini.buildAvailableModels(config, settings);
    const useGemini31 = config.getGemini31LaunchedSync();
    const models = [...availableModels, ...extraModels.map((modelId) => ({ modelId }))].map(
      ({ modelId: id, name = id }) => {
        const apiModel = gemini.resolveModel(id, useGemini31, false, true, config);
        return { id, name, apiModel, tokenLimit: gemini.tokenLimit(apiModel) };
      },
    );
    return { models };
  }

  /**
   * Sends `request`, a `GenerateContentParameters`, once. Each chunk becomes a notification.
   * @type {(params: {streamId: string, request: any}, signal: AbortSignal) => Promise<void>}
   */
  async function generate({ streamId, request }, abortSignal) {
    const { config } = await getClient();
    abortSignal.throwIfAborted();
    // The outer generator only records requests and responses for telemetry.
    const generator = config.getContentGenerator().getWrapped();
    try {
      const stream = await generator.generateContentStream({
        ...request,
        config: { ...request.config, abortSignal },
      });
      for await (const { candidates, promptFeedback, usageMetadata } of stream) {
        const chunk = { candidates, promptFeedback, usageMetadata };
        connection.sendNotification("_gemini/chunk", { streamId, chunk });
      }
    } catch (/** @type {any} */ error) {
      const facts = { httpStatus: gemini.getErrorStatus(error) };
      throw new RpcError(INTERNAL_ERROR, error.message, { gemini: facts });
    }
  }

  return { "_gemini/api_models": listModels, "_gemini/generate": generate };
}

/** Returns a `Config` that is signed in but never initialized. @param {any} argv */
async function createClient(argv) {
  // The home directory has the user's settings and .env file, and no project's.
  const { merged } = gemini.loadSettings(path.dirname(gemini.Storage.getGlobalGeminiDir()));
  const { auth } = merged.security;
  // Google's terms forbid other programs to use a Google login, so none can be selected here.
  const isVertex = (auth.selectedType || gemini.getAuthTypeFromEnv()) === "vertex-ai";
  const selectedType = isVertex ? "vertex-ai" : "gemini-api-key";
  const settings = {
    merged: {
      ...merged,
      privacy: { usageStatisticsEnabled: false },
      security: { ...merged.security, auth: { ...auth, selectedType } },
    },
  };
  const options = { skipExtensions: true, worktreeSettings: false };
  const config = await gemini.loadCliConfig(settings.merged, randomUUID(), argv, options);
  await signIn(config, settings);
  return { config, settings };
}
