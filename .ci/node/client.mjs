// Lets a Go test drive either TypeScript client: one request a line in, one outcome a line out.
//
//   node client.mjs (v1 | v2-legacy | v2-modern) (URL | COMMAND)

import { createInterface } from "node:readline";
import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

/**
 * @typedef {object} Step
 * @property {string} [name] The tool to call. With none, the tools are listed.
 * @property {Record<string, unknown>} [arguments]
 * @property {"accept" | "decline"} [answer] What the user says if asked.
 */

const [kind, server] = process.argv.slice(2);
const info = { name: kind, version: "1" };
const capabilities = { elicitation: { form: {} } };
const url = server.startsWith("http://") ? new URL(server) : undefined;
const http = { requestInit: { headers: { Authorization: `Bearer ${process.env.MCPSAFE_KEY}` } } };
const stdio = { command: server, env: /** @type {Record<string, string>} */ (process.env) };

/** @type {Step} */
let step = {};
/** @type {string[]} */
let asked = [];

/** @param {{params: {message: string}}} request */
function answer(request) {
  asked.push(request.params.message);
  return step.answer === "accept" ? { action: step.answer, content: {} } : { action: step.answer ?? /** @type {const} */ ("cancel") };
}

async function connectV1() {
  const client = new ClientV1(info, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, answer);
  await client.connect(url ? new HttpV1(url, http) : new StdioV1(stdio));
  return client;
}

async function connectV2() {
  const modern = kind === "v2-modern";
  const client = new v2.Client(info, { capabilities, versionNegotiation: { mode: modern ? { pin: "2026-07-28" } : "legacy" } });
  client.setRequestHandler("elicitation/create", answer);
  await client.connect(url ? new v2.StreamableHTTPClientTransport(url, http) : new StdioV2(stdio));
  return client;
}

const client = await (kind === "v1" ? connectV1() : connectV2());
for await (const line of createInterface({ input: process.stdin })) {
  step = JSON.parse(line);
  asked = [];
  try {
    const result = await (step.name ? client.callTool({ name: step.name, arguments: step.arguments }) : client.listTools());
    console.log(JSON.stringify({ result, asked }));
  } catch (error) {
    console.log(JSON.stringify({ thrown: String(error), asked }));
  }
}
await client.close();
