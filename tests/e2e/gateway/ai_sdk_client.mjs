// Runs Vercel's AI SDK, with its default settings, against the gateway. Prints the results as JSON.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, Output, stepCountIs, streamText, tool } from "ai";

const [baseURL, apiKey, api] = process.argv.slice(2);
const model = createOpenAI({ baseURL, apiKey })[api]("auto");

function buildSchema(name, type) {
  const properties = { [name]: { type } };
  return jsonSchema({ type: "object", properties, required: [name], additionalProperties: false });
}

const weather = tool({
  inputSchema: buildSchema("city", "string"),
  execute: ({ city }) => `Snow in ${city}`,
});
const messages = [{ role: "user", content: "Weather?" }];
const stream = streamText({ model, messages, tools: { weather }, stopWhen: stepCountIs(2) });
const deltas = await Array.fromAsync(stream.textStream);

messages.push(...(await stream.responseMessages), { role: "user", content: "In degrees?" });
const output = Output.object({ schema: buildSchema("degrees", "integer") });
const result = await generateText({ model, messages, output });

console.log(JSON.stringify({ deltas, output: result.output }));
