// Credentials: where Gemini finds them, and that it never asks for them interactively.
import fs from "node:fs";
import path from "node:path";
import tls from "node:tls";

import { AUTH_REQUIRED, RpcError } from "./connection.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

const GOOGLE_LOGIN = "oauth-personal";
const API_KEY = "gemini-api-key";
const VERTEX = "vertex-ai";
const GATEWAY = "gateway";
const KEY_VARIABLES = ["GEMINI_API_KEY", "GOOGLE_API_KEY"];
const CREDENTIAL_VARIABLE = /^(GEMINI_API_KEY|GEMINI_CLI_CUSTOM_HEADERS|GOOGLE_\w+)$/;
const NETWORK_VARIABLE = /^(NODE_EXTRA_CA_CERTS|(https?|all|no)_proxy)$/i;

/** @param {string | undefined} authMethod */
export function installAuth(authMethod) {
  const { env } = process;
  if (authMethod) env.GEMINI_CLI_AUTH_OVERRIDE = authMethod;
  // An empty variable would hide the value in a .env file.
  for (const name of KEY_VARIABLES) if (env[name] === "") delete env[name];

  let loadedCertificates = env.NODE_EXTRA_CA_CERTS;
  wrapFunction(gemini, "loadEnvironment", (loadEnvironment, settings, ...args) => {
    loadEnvironment(settings, ...args);
    loadUserVariables();
    if (getAuthMethod(settings) === VERTEX && env.GOOGLE_CLOUD_PROJECT_ID) {
      env.GOOGLE_CLOUD_PROJECT ||= env.GOOGLE_CLOUD_PROJECT_ID;
    }
    // Node reads this variable only at its own start, before any .env file is loaded.
    const certificates = env.NODE_EXTRA_CA_CERTS;
    if (certificates && certificates !== loadedCertificates && fs.existsSync(certificates)) {
      loadedCertificates = certificates;
      const extra = fs.readFileSync(certificates, "utf8").match(/-+BEGIN [^]+?END CERTIFICATE-+/g);
      tls.setDefaultCACertificates?.([...tls.getCACertificates(), ...(extra ?? [])]);
    }
  });

  // Without a saved login Gemini would open a browser, or read a code from the ACP stream.
  wrapFunction(gemini, "getOauthClient", (getOauthClient, method, config) => {
    const overrides = { isBrowserLaunchSuppressed: () => true, isInteractive: () => false };
    return getOauthClient(method, Object.assign(Object.create(config), overrides));
  });
  // With this true, Gemini's start-up exits on a missing login instead of reporting it.
  gemini.Config.prototype.isBrowserLaunchSuppressed = () => false;
}

/**
 * Gemini loads only the first .env file that it finds, and never ~/.gemini/.env in an untrusted
 * directory. This adds that file's network variables, and its credentials if there is no key yet.
 */
function loadUserVariables() {
  const file = path.join(gemini.Storage.getGlobalGeminiDir(), ".env");
  if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return;
  const hasKey = KEY_VARIABLES.some((name) => process.env[name]);
  for (const [name, value] of Object.entries(gemini.dotenv.parse(fs.readFileSync(file)))) {
    if (NETWORK_VARIABLE.test(name) || (!hasKey && CREDENTIAL_VARIABLE.test(name))) {
      process.env[name] ||= value;
    }
  }
}

/** @param {any} mergedSettings @returns {string} */
function getAuthMethod(mergedSettings) {
  return mergedSettings.security?.auth?.selectedType || gemini.getAuthTypeFromEnv() || API_KEY;
}

/**
 * Returns the sign-in method and, if it cannot work, the reason. Makes no network request.
 * @param {any} settings
 * @returns {Promise<{method: string, problem?: string, email?: string}>}
 */
export async function getAuthStatus(settings) {
  const method = getAuthMethod(settings.merged);
  const { enforcedType, useExternal } = settings.merged.security.auth;
  const { env } = process;
  if (enforcedType && method !== enforcedType) {
    return { method, problem: `Gemini's settings only allow signing in by ${enforcedType}.` };
  }
  if (useExternal) return { method };
  if (method === GOOGLE_LOGIN) {
    if (!env.GOOGLE_CLOUD_ACCESS_TOKEN && !(await gemini.fetchCachedCredentialsList()).length) {
      return { method, problem: "Google login is selected, but you are not logged in." };
    }
    return { method, email: new gemini.UserAccountManager().getCachedGoogleAccount() ?? undefined };
  }
  if (method === GATEWAY) {
    if (env.GOOGLE_GEMINI_BASE_URL) return { method };
    return { method, problem: "A gateway needs GOOGLE_GEMINI_BASE_URL." };
  }
  const problem = await gemini.validateAuthMethod(method);
  return { method, problem: problem?.replace(/\nUpdate your .*/, "") };
}

/** @type {(config: any, settings: any) => Promise<void>} */
export async function signIn(config, settings) {
  const { method, problem } = await getAuthStatus(settings);
  if (problem) throw new RpcError(AUTH_REQUIRED, problem);
  await config.refreshAuth(method).catch((/** @type {Error} */ error) => {
    throw new RpcError(AUTH_REQUIRED, `Signing in by ${method} failed: ${error.message}`);
  });
}

/** Deletes the saved Google login, if that is the method in use. @param {any} settings */
export async function logOut(settings) {
  if (getAuthMethod(settings.merged) === GOOGLE_LOGIN) await gemini.clearCachedCredentialFile();
}
