// Asks the server or, in a report, the answers that are built in.

import { builtIn, builtInAnswer } from "./report.js";

/** @type {Map<string, Promise<any>>} */
const kept = new Map();

/**
 * @template {keyof Answers} Q
 * @param {Q} question
 * @param {Record<string, unknown>} details
 * @param {AbortSignal} [signal] aborting it stops the server's work too
 * @returns {Promise<Answers[Q]>}
 */
export async function ask(question, details = {}, signal) {
  if (builtIn) return builtInAnswer(builtIn, question, details);
  const body = JSON.stringify({ ask: question, ...details }, (_, value) =>
    typeof value === "bigint" ? String(value) : value,
  );
  const response = await fetch("api", { method: "POST", body, signal }).catch((error) => {
    signal?.throwIfAborted();
    throw new Error("the server does not answer. Run `wavetap view` again, and open the address that it prints", {
      cause: error,
    });
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * For answers that never change.
 * @template {"kernels" | "diagnoses" | "memory" | "allocations" | "source" | "diff"} Q
 * @param {Q} question
 * @returns {Promise<Answers[Q]>}
 */
export function askOnce(question) {
  const answer = kept.get(question) ?? ask(question);
  kept.set(question, answer);
  answer.catch(() => kept.delete(question));
  return answer;
}

/**
 * @param {Pick<Recording, "tables">} recording
 * @param {string} table
 */
export const rowsIn = ({ tables }, table) => tables.find(({ name }) => name === table)?.rows ?? 0;
