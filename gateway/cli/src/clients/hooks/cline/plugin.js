// Cline's hook files can neither skip one call nor replace an output, so this plugin does both.
// The hook file PreToolUse judges each call, as Cline waits only 3 s for a plugin.
import { spawn } from "node:child_process";

const NAME = "toolgate";
const COMMAND = ["toolgate", "hook", "cline"];

/** Once Cline has given up on a plugin, it hands the model the output as it was. */
const TIMEOUT_MS = 2800;

const UNCHECKED = "toolgate could not check the output of this call, which has run";

/**
 * @typedef {{ role: string, content: { type: string, text?: string }[] }} Message
 * @typedef {{ agentId: string, parentAgentId?: string, conversationId?: string, messages: Message[] }} Snapshot
 * @typedef {{ output: unknown, isError?: boolean }} Result
 * @typedef {{ toolCallId: string, toolName: string }} ToolCall
 * @typedef {object} Session
 * @property {{ sessionId?: string }} [session]
 * @property {{ name?: string }} [client]
 * @property {{ rootPath?: string }} [workspaceInfo]
 * @property {string} [cwd]
 */

/** @type {Session} */
let session = {};

/** The ids of refused calls. Cline reports on them as if they had run, with their first input. */
const skipped = new Set();

/** The editors' extensions have hook files for all events, which would then be reported twice. */
function isInEditor() {
  return /vscode|jetbrains|extension/i.test(session.client?.name ?? "");
}

/**
 * Hands toolgate an event in the format of the CLI's hook files.
 * @param {Snapshot} snapshot
 * @param {object} details
 * @returns {Promise<string>} The answer, which is empty if there is no objection.
 */
function report(snapshot, details) {
  if (isInEditor()) return Promise.resolve("");
  const event = {
    taskId: snapshot.conversationId ?? snapshot.agentId,
    sessionContext: { rootSessionId: session.session?.sessionId },
    workspaceRoots: [session.workspaceInfo?.rootPath],
    agent_id: snapshot.agentId,
    parent_agent_id: snapshot.parentAgentId,
    ...details,
  };
  return new Promise((resolve, reject) => {
    const input = JSON.stringify({ via: "plugin", cwd: session.cwd, event });
    const child = spawn(COMMAND[0], COMMAND.slice(1), { stdio: ["pipe", "pipe", "ignore"] });
    const timer = setTimeout(() => {
      child.kill();
      reject(new Error("it did not answer in time"));
    }, TIMEOUT_MS);
    let answer = "";
    child.stdout.setEncoding("utf8").on("data", (text) => (answer += text));
    child.on("error", reject).on("close", (status) => {
      clearTimeout(timer);
      if (status === 0) resolve(answer.trim());
      else reject(new Error(`it ended with status ${status}`));
    });
    child.stdin.on("error", reject).end(input);
  });
}

/**
 * For an event that must stop nothing. Cline turns off a plugin that throws too often.
 * @param {Snapshot} snapshot
 * @param {object} details
 */
async function notify(snapshot, details) {
  await report(snapshot, details).catch(() => {});
}

export default {
  name: NAME,
  manifest: { capabilities: ["hooks"] },

  /**
   * @param {unknown} _api
   * @param {Session} context
   */
  setup(_api, context) {
    session = context;
  },

  hooks: {
    /** @param {{ snapshot: Snapshot }} context */
    async beforeRun({ snapshot }) {
      const message = snapshot.messages.findLast(({ role }) => role === "user");
      const prompt = message?.content.find(({ type }) => type === "text")?.text;
      await notify(snapshot, { hookName: "prompt_submit", userPromptSubmit: { prompt } });
    },

    /** @param {{ toolCall: ToolCall, input?: { toolgate_refused?: unknown } }} context */
    beforeTool({ toolCall, input }) {
      const reason = input?.toolgate_refused;
      // Some providers use an id again.
      skipped.delete(toolCall.toolCallId);
      if (typeof reason !== "string") return undefined;
      skipped.add(toolCall.toolCallId);
      return { skip: true, reason };
    },

    /** @param {{ snapshot: Snapshot, toolCall: ToolCall, input: unknown, result: Result }} context */
    async afterTool({ snapshot, toolCall, input, result }) {
      if (skipped.delete(toolCall.toolCallId)) return undefined;
      const { toolCallId: id, toolName: name } = toolCall;
      const record = { id, name, input, output: result.output, error: result.isError || undefined };
      try {
        const answer = await report(snapshot, { hookName: "tool_result", tool_result: record });
        if (!answer) return undefined;
        const { output, notice } = JSON.parse(answer);
        return { result: { ...result, output }, appendContext: notice };
      } catch (error) {
        return { result: { ...result, output: { error: `${UNCHECKED}: ${error}` } } };
      }
    },

    /** @param {{ snapshot: Snapshot }} context */
    async afterRun({ snapshot }) {
      await notify(snapshot, { hookName: "agent_end" });
    },
  },
};
