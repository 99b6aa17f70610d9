// Reads a list of tools from stdin, and prints arguments for each that are made from its schema.
import { readFileSync } from "node:fs";

import { JSONSchemaFaker, type Schema } from "json-schema-faker";

interface Tool {
  name: string;
  inputSchema: Schema;
}

let state = 1;
function random(): number {
  state = (state * 48271) % 2147483647;
  return state / 2147483647;
}

// A file's content is not random text.
function withFiles(_key: string, value: unknown): unknown {
  const isFile = typeof value === "object" && value !== null && "contentEncoding" in value;
  return isFile ? { enum: ["aGVsbG8="] } : value;
}

const tools = JSON.parse(readFileSync(0, "utf8"), withFiles) as Tool[];
const calls = tools.flatMap(({ name, inputSchema }) =>
  [0, 0.5, 1].map((optionalsProbability) => {
    JSONSchemaFaker.option({
      random,
      optionalsProbability,
      fixedProbabilities: true,
      fillProperties: false,
      failOnInvalidFormat: false,
      defaultRandExpMax: 3,
    });
    return { name, arguments: JSONSchemaFaker.generate(structuredClone(inputSchema)) };
  }),
);
process.stdout.write(JSON.stringify(calls));
