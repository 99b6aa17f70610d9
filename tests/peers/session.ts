// Plays one session with the official client, against a server or the gateway in its place. Takes
// the path of a plan, and prints all that the client was given; the Rust tests do the comparing.

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema, ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

interface Step {
  tool?: string;
  prompt?: string;
  resource?: string;
  args?: Record<string, string>;
}

interface Plan {
  /** As in a client's file. */
  entry: { command: string; args?: string[]; env?: Record<string, string> };
  steps: Step[];
}

async function attempt(request: () => Promise<unknown>): Promise<unknown> {
  try {
    return { result: await request() };
  } catch (error) {
    const { code, message } = error as { code?: unknown; message: string };
    return { error: { code, message } };
  }
}

function perform(client: Client, { tool, prompt, resource, args }: Step): Promise<unknown> {
  if (tool !== undefined) return client.callTool({ name: tool, arguments: args ?? {} });
  if (prompt !== undefined) return client.getPrompt({ name: prompt, arguments: args });
  return client.readResource({ uri: resource ?? "" });
}

const { entry, steps } = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8")) as Plan;
// Like Claude Code, it offers its working folder as a root, hands its environment on, and can be asked.
const capabilities = { roots: {}, elicitation: { form: {}, url: {} } };
const client = new Client({ name: "typescript", version: "1" }, { capabilities });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "cancel" as const }));
client.setRequestHandler(ListRootsRequestSchema, () => ({
  roots: [{ uri: pathToFileURL(process.cwd()).href }],
}));
const env = { ...(process.env as Record<string, string>), ...entry.env };
await client.connect(new StdioClientTransport({ command: entry.command, args: entry.args, env }));

// Listing the tools is what makes the client check results against their output schemas.
await client.listTools();
const answers: unknown[] = [];
for (const step of steps) {
  answers.push(await attempt(() => perform(client, step)));
}

// Some servers add tools just after their handshake, so these are listed last.
const { prompts, resources } = client.getServerCapabilities() ?? {};
const templates = resources && (await client.listResourceTemplates().catch(() => undefined));
const seen = {
  instructions: client.getInstructions(),
  tools: (await client.listTools()).tools,
  prompts: prompts ? (await client.listPrompts()).prompts : [],
  resources: resources ? (await client.listResources()).resources : [],
  templates: templates?.resourceTemplates ?? [],
  answers,
};
await client.close();
process.stdout.write(JSON.stringify(seen));
