// Runs one turn with the official SDK's v2 client, and prints the updates that it accepted.
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk/experimental/v2";

const broker = spawn(process.argv[2], ["--acp"], { stdio: ["pipe", "pipe", "inherit"] });
const stream = acp.ndJsonStream(Writable.toWeb(broker.stdin), Readable.toWeb(broker.stdout));
const updates = [];
const idle = Promise.withResolvers();

await acp
  .client({ name: "sdk" })
  .onNotification("session/update", ({ params: { update } }) => {
    updates.push(update);
    if (update.state === "idle") idle.resolve();
  })
  .connectWith(stream, async (agent) => {
    await agent.request("initialize", { protocolVersion: 2, info: { name: "sdk", version: "1" } });
    const { sessionId } = await agent.request("session/new", { cwd: process.cwd() });
    const prompt = [{ type: "text", text: "hello" }];
    const { messageId } = await agent.request("session/prompt", { sessionId, prompt });
    await idle.promise;
    console.log(JSON.stringify({ messageId, updates }));
  });
broker.stdin.end();
