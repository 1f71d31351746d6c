// A server whose tool runs as a task, which the Python SDK cannot offer.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/index.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const deploy = {
  async createTask({ to }, { taskStore }) {
    const task = await taskStore.createTask({ pollInterval: 10 });
    const result = { content: [{ type: "text", text: `Deployed to ${to}` }], isError: !to };
    setImmediate(() => taskStore.storeTaskResult(task.taskId, to ? "completed" : "failed", result));
    return { task: { ...task } };
  },
  getTask: (_, { taskId, taskStore }) => taskStore.getTask(taskId),
  getTaskResult: (_, { taskId, taskStore }) => taskStore.getTaskResult(taskId),
};

export async function serveTasks(port) {
  const capabilities = { tasks: { requests: { tools: { call: {} } } } };
  const options = { capabilities, taskStore: new InMemoryTaskStore() };
  const server = new McpServer({ name: "files", version: "1" }, options);
  server.experimental.tasks.registerToolTask("deploy", { inputSchema: { to: z.string() } }, deploy);
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await server.connect(transport);
  const http = createServer((request, response) => transport.handleRequest(request, response));
  await once(http.listen(port, "127.0.0.1"), "listening");
}
