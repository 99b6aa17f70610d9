// Drives the official TypeScript clients. Takes a plan as its one argument, and prints what the
// client made of the gateway's answers; the Rust tests do the judging.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as V1Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as V1Stdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as V1Http } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

interface Plan {
  /**
   * `v1` is the SDK's first major version, which is strict about tool lists. The user of an
   * `-asking` client approves the calls that have a "yes" in them.
   */
  client: "modern" | "legacy" | "modern-asking" | "legacy-asking" | "v1";
  target: { url: string } | { command: string; args: string[] };
  calls: Call[];
}

interface Session {
  version: string | undefined;
  list(): Promise<{ tools: unknown[] }>;
  call(call: Call, onprogress: (report: unknown) => void): Promise<unknown>;
  close(): Promise<void>;
}

const INFO = { name: "typescript", version: "1" };

async function open({ client: kind, target }: Plan): Promise<Session> {
  if (kind === "v1") {
    const client = new V1Client(INFO);
    await client.connect("url" in target ? new V1Http(new URL(target.url)) : new V1Stdio(target));
    return {
      version: undefined,
      list: () => client.listTools(),
      call: (call, onprogress) => client.callTool({ ...call }, undefined, { onprogress }),
      close: () => client.close(),
    };
  }
  const mode = kind.startsWith("modern") ? "auto" : "legacy";
  const capabilities = kind.endsWith("asking") ? { elicitation: {} } : {};
  const client = new Client(INFO, { versionNegotiation: { mode }, capabilities });
  if (kind.endsWith("asking")) {
    client.setRequestHandler("elicitation/create", ({ params }) => ({
      action: "accept",
      content: { approve: params.message.includes('"yes"') },
    }));
  }
  await client.connect(
    "url" in target
      ? new StreamableHTTPClientTransport(new URL(target.url))
      : new StdioClientTransport(target),
  );
  return {
    version: client.getNegotiatedProtocolVersion(),
    list: () => client.listTools(),
    call: (call, onprogress) => client.callTool({ ...call }, { onprogress }),
    close: () => client.close(),
  };
}

const plan = JSON.parse(process.argv[2] ?? "") as Plan;
const session = await open(plan);
const { tools } = await session.list();
const calls = await Promise.all(
  plan.calls.map(async (call) => {
    const progress: unknown[] = [];
    try {
      return { result: await session.call(call, (report) => progress.push(report)), progress };
    } catch (error) {
      const { code, message } = error as { code?: unknown; message: string };
      return { error: { code, message } };
    }
  }),
);
await session.close();
process.stdout.write(JSON.stringify({ version: session.version, tools, calls }));
