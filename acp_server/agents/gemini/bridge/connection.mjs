// JSON-RPC 2.0 over lines. The only peer is the daemon, which has validated all parameters.
import { once } from "node:events";

export const AUTH_REQUIRED = -32000;
export const NOT_FOUND = -32002;
export const INVALID_PARAMS = -32602;
export const INTERNAL_ERROR = -32603;
const METHOD_NOT_FOUND = -32601;

export class RpcError extends Error {
  /** @param {number} code @param {string} message @param {unknown} [data] */
  constructor(code, message, data) {
    super(message);
    this.code = code;
    this.data = data;
  }
}

export class Connection {
  /** @type {Map<number, (response: any) => void>} */
  #responseHandlers = new Map();
  /** @type {string[]} */
  #pendingLines = [];
  #nextRequestId = 1;
  #output;

  /** @param {{write: (data: string) => unknown}} output */
  constructor(output) {
    this.#output = output;
  }

  /** @param {string} method @param {object} params */
  sendNotification(method, params) {
    this.#send({ method, params });
  }

  /**
   * Returns the result. Aborting `signal` withdraws the request and rejects.
   * @param {string} method @param {object} params @param {AbortSignal} signal
   * @returns {Promise<any>}
   */
  sendRequest(method, params, signal) {
    const id = this.#nextRequestId++;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const withdraw = () => {
        this.#responseHandlers.delete(id);
        this.sendNotification("$/cancel_request", { requestId: id });
        reject(signal.reason);
      };
      signal.addEventListener("abort", withdraw, { once: true });
      this.#responseHandlers.set(id, ({ result, error }) => {
        signal.removeEventListener("abort", withdraw);
        if (error) reject(new RpcError(error.code, error.message, error.data));
        else resolve(result);
      });
      this.#send({ id, method, params });
    });
  }

  /**
   * Dispatches messages to `methods` until `input` ends.
   * @param {NodeJS.ReadableStream} input
   * @param {Record<string, (params: any) => unknown>} methods
   */
  async serve(input, methods) {
    let partialLine = "";
    // readline would also split at U+2028, which JSON leaves unescaped.
    input.setEncoding("utf8").on("data", (/** @type {string} */ data) => {
      const lines = data.split("\n");
      lines[0] = partialLine + lines[0];
      partialLine = lines.pop() ?? "";
      for (const line of lines) void this.#dispatch(JSON.parse(line), methods);
    });
    await once(input.resume(), "end");
  }

  /** @param {any} message @param {Record<string, (params: any) => unknown>} methods */
  async #dispatch(message, methods) {
    const { id, method, params } = message;
    if (method === undefined) {
      this.#responseHandlers.get(id)?.(message);
      this.#responseHandlers.delete(id);
      return;
    }
    let response;
    try {
      if (!Object.hasOwn(methods, method)) {
        throw new RpcError(METHOD_NOT_FOUND, `Method not found: ${method}`);
      }
      response = { result: (await methods[method](params)) ?? {} };
    } catch (/** @type {any} */ error) {
      const { code = INTERNAL_ERROR, data } = error instanceof RpcError ? error : {};
      response = { error: { code, message: String(error?.message ?? error), data } };
    }
    if (id !== undefined) this.#send({ id, ...response });
  }

  /** Messages of one event loop iteration leave in one write. @param {object} message */
  #send(message) {
    if (this.#pendingLines.push(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`) === 1) {
      process.nextTick(() => this.#output.write(this.#pendingLines.splice(0).join("")));
    }
  }
}
