// The client under test for the official conformance suite: the gateway, with the suite's mock as
// its upstream. It tries withheld tools too, so that only the gateway can keep a call from the mock.
// Arguments: the gateway's binary, a deployment's folder, and the mock's URL.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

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

interface Context {
  toolCalls?: Call[];
  client_id?: string;
  client_secret?: string;
}

const [binary = "", folder = "", url = ""] = process.argv.slice(2);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO ?? "";
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}") as Context;
const SAMPLES: Record<string, unknown> = { integer: 1, number: 1, boolean: true, object: {}, array: [] };
const MAX_LOGINS = 3;

function sample({ required = [], properties = {} }: Schema = {}): Call["arguments"] {
  return Object.fromEntries(required.map((name) => [name, SAMPLES[properties[name]?.type ?? ""] ?? "x"]));
}

/** What an operator would put in `[mcp.oauth]`. */
function oauth(): string {
  const { client_id, client_secret } = context;
  // The scenario for client metadata documents expects this name, which nothing fetches.
  const client_url = scenario.endsWith("cimd") ? "https://conformance-test.local/client-metadata.json" : undefined;
  const given = Object.entries({ client_id, client_secret, client_url }).filter(([, value]) => value);
  return given.map(([key, value]) => `mcp.oauth.${key} = ${JSON.stringify(value)}\n`).join("");
}

/** Acts as the browser, in which the person consents at once. */
async function login(): Promise<boolean> {
  const child = spawn(binary, ["login", "mock", "--no-browser"], { cwd: folder });
  const exit = once(child, "close");
  for await (const line of createInterface(child.stderr)) {
    console.error(line);
    if (line.startsWith("http")) await fetch(line);
  }
  return (await exit)[0] === 0;
}

/** Returns all that the gateway said. */
async function useTools(): Promise<string> {
  const listing = spawnSync(binary, ["tools", "--json"], { cwd: folder, encoding: "utf8" }).stdout;
  const { tools, withheld } = JSON.parse(listing) as Record<"tools" | "withheld", { name: string; inputSchema?: Schema }[]>;
  const all = [...tools, ...withheld].filter(({ name }) => !name.startsWith("toolgate__"));
  const said: unknown[] = [listing];
  const client = new Client({ name: "driver", version: "1" }, { capabilities: { elicitation: { form: { applyDefaults: true } } } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: {} }));
  await client.connect(new StdioClientTransport({ command: binary, args: ["stdio"], cwd: folder }));
  for (const call of context.toolCalls ?? all.map(({ name, inputSchema }) => ({ name, arguments: sample(inputSchema) }))) {
    said.push(await client.callTool({ ...call }).catch(String));
  }
  await client.close();
  return JSON.stringify(said);
}

mkdirSync(`${folder}/namespaces`, { recursive: true });
writeFileSync(`${folder}/namespaces/mock.toml`, `trust = "trusted"\nprefix = ""\nmcp.url = "${url}"\n${oauth()}`);
// An operator logs in when the gateway says so, and gives up if that does not help.
for (let logins = 0; (await useTools()).includes("toolgate login") && logins < MAX_LOGINS; logins++) {
  if (!(await login())) process.exit(1);
}
