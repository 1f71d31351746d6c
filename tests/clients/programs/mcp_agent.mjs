// Makes the tool calls of a plan with the official TypeScript MCP clients. It prints its ledger.
import { appendFileSync } from "node:fs";

import * as current from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { serveTasks } from "./mcp_tasks.mjs";

const self = { name: "agent", version: "1" };
const capabilities = { sampling: {}, elicitation: { form: {} } };

async function sample({ params }) {
  const messages = params.messages.map(({ role, content }) => ({ role, content: content.text }));
  const body = JSON.stringify({ model: "model-1", max_tokens: params.maxTokens, messages });
  const answer = await fetch("https://api.anthropic.com/v1/messages", { method: "POST", body });
  const reply = await answer.json();
  return { role: "assistant", model: reply.model, content: reply.content[0] };
}

const elicit = () => ({ action: "accept", content: { sure: true } });

// Version 2 of the SDK speaks the 2026 revision, and version 1 has the tasks of 2025.
async function connect(url, mode) {
  if (mode === "auto") {
    const client = new current.Client(self, { capabilities, versionNegotiation: { mode } });
    client.setRequestHandler("sampling/createMessage", sample);
    client.setRequestHandler("elicitation/create", elicit);
    await client.connect(new current.StreamableHTTPClientTransport(url));
    return [client, (params, options) => client.callTool(params, options)];
  }
  const client = new Client(self, { capabilities });
  client.setRequestHandler(CreateMessageRequestSchema, sample);
  client.setRequestHandler(ElicitRequestSchema, elicit);
  const Transport = mode === "sse" ? SSEClientTransport : StreamableHTTPClientTransport;
  await client.connect(new Transport(url));
  async function call(params, options) {
    for await (const step of client.experimental.tasks.callToolStream(params, undefined, options)) {
      if (step.type === "result") return step.result;
      if (step.type === "error") throw step.error;
    }
  }
  return [client, call];
}

async function outcome(call, params) {
  const abort = new AbortController();
  function onprogress({ message }) {
    appendFileSync("shown.txt", message);
    if (params.name === "hang") abort.abort();
  }
  try {
    return { result: await call(params, { onprogress, signal: abort.signal }) };
  } catch {
    return { status: abort.signal.aborted ? "cancelled" : "error" };
  }
}

const [plan, tasksPort] = process.argv.slice(2).map((text) => JSON.parse(text));
await serveTasks(tasksPort);
for (const [url, mode, calls] of plan) {
  const [client, call] = await connect(new URL(url), mode);
  await client.listTools();
  for (const [name, given] of calls) {
    const params = { name, arguments: given };
    const ended = await outcome(call, params);
    console.log(JSON.stringify({ type: "mcp", server: "files", ...params, ...ended }));
  }
  await client.close();
}
process.exit();
