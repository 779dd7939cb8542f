// The broker's requests of one kind that wait for the user.
import { randomUUID } from "node:crypto";

export class PendingRequests<Request, Response> {
  private readonly pending = new Map<
    string,
    { request: Request; resolve(response?: Response): void }
  >();

  constructor(private readonly onChange: (change: "request" | "state") => void) {}

  get entries(): { id: string; request: Request }[] {
    return [...this.pending].map(([id, { request }]) => ({ id, request }));
  }

  /** Resolves with the user's response, or with undefined if the request is withdrawn. */
  async add(request: Request, signal: AbortSignal): Promise<Response | undefined> {
    const id = randomUUID();
    const response = await new Promise<Response | undefined>((resolve) => {
      this.pending.set(id, { request, resolve });
      signal.addEventListener("abort", () => resolve(undefined));
      this.onChange("request");
    });
    this.pending.delete(id);
    this.onChange("state");
    return response;
  }

  respond(id: string, response: Response): void {
    this.pending.get(id)?.resolve(response);
  }

  withdrawAll(): void {
    for (const entry of this.pending.values()) entry.resolve(undefined);
  }
}
