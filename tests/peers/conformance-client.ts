// The client under test for the official conformance suite: the gateway, with the suite's mock as
// its upstream. It tries withheld tools too, so that only the gateway can keep a call from the mock.
// Arguments: the gateway's binary, a deployment's folder, and the mock's URL.

import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

interface Schema {
  required?: string[];
  properties?: Record<string, { type?: string }>;
}

interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

const [binary = "", folder = "", url = ""] = process.argv.slice(2);
const SAMPLES: Record<string, unknown> = { integer: 1, number: 1, boolean: true, object: {}, array: [] };

function toolgate(...words: string[]): string {
  const run = spawnSync(binary, words, { cwd: folder, encoding: "utf8" });
  process.stderr.write(run.stderr);
  return run.stdout;
}

function sample({ required = [], properties = {} }: Schema = {}): Call["arguments"] {
  return Object.fromEntries(required.map((name) => [name, SAMPLES[properties[name]?.type ?? ""] ?? "x"]));
}

mkdirSync(`${folder}/namespaces`, { recursive: true });
writeFileSync(`${folder}/namespaces/mock.toml`, `trust = "trusted"\nprefix = ""\nmcp.url = "${url}"\n`);
const { tools, withheld } = JSON.parse(toolgate("tools", "--json")) as Record<
  "tools" | "withheld",
  { name: string; inputSchema?: Schema }[]
>;
const { toolCalls } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}") as { toolCalls?: Call[] };
const all = [...tools, ...withheld].filter(({ name }) => !name.startsWith("toolgate__"));
const client = new Client({ name: "driver", version: "1" }, { capabilities: { elicitation: { form: { applyDefaults: true } } } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: {} }));
await client.connect(new StdioClientTransport({ command: binary, args: ["stdio"], cwd: folder }));
for (const call of toolCalls ?? all.map(({ name, inputSchema }) => ({ name, arguments: sample(inputSchema) }))) {
  await client.callTool({ ...call }).catch(console.error);
}
await client.close();
