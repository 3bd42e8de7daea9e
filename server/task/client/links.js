// The participant's identity: parsed from the link, or generated and stored in the browser.

/** @import { Join, LinkOptions, ParticipantCredentials, Source } from "./types.d.ts" */
import { Refusal } from "./connection.js";
import { generateId, readStoredValue, removeStoredValue, writeStoredValue } from "./storage.js";

// A recruiter's unsubstituted placeholder would give every participant the same session.
// biome-ignore lint/suspicious/noControlCharactersInRegex: the pattern rejects them
const INVALID_PARAMETER = /^$|^%.*%$|^\$?\{.*\}$|[\x00-\x1f]|^.{301}/;
const IGNORED_ID_CHARACTERS = /[\s\p{Cf}\p{Default_Ignorable_Code_Point}]/gu;

/**
 * Returns the options for `join` in a Prolific, SONA, plain, pilot or resume link.
 * @returns {LinkOptions}
 */
export function readLink(url = location.href) {
  const { searchParams, hash } = new URL(url);
  if (hash.startsWith("#resume=")) {
    const match = hash.match(/^#resume=([A-Za-z0-9]{1,64})\.([\w-]+)$/);
    if (!match) throw createLinkError("resume");
    return { resume: { id: match[1], token: match[2] } };
  }
  /** @param {string} name */
  const readParameter = (name) => {
    const value = searchParams.get(name)?.trim();
    if (value !== undefined && INVALID_PARAMETER.test(value)) throw createLinkError(name);
    return value;
  };
  const pilot = readParameter("pilot");
  const source = readSource(url);
  if (source === "prolific") {
    const submission = readParameter("SESSION_ID");
    const participant = readParameter("PROLIFIC_PID");
    const recruiter_study = readParameter("STUDY_ID");
    return { source, participant, recruiter_study, submission, key: submission, pilot };
  }
  if (source === "sona") return { source, participant: readParameter("id"), pilot };
  if (searchParams.has("participant")) return { participant: readParameter("participant"), pilot };
  return { pilot };
}

/** @param {string} parameterName */
function createLinkError(parameterName) {
  const detail = `the link's ${parameterName} parameter is invalid`;
  return new Refusal({ status: 400, code: "bad_link", detail });
}

/**
 * Returns the link's recruiter, even if `readLink` rejects the link.
 * @returns {Source}
 */
export function readSource(url = location.href) {
  const { searchParams } = new URL(url);
  if (searchParams.has("PROLIFIC_PID")) return "prolific";
  return searchParams.has("id") && !searchParams.has("participant") ? "sona" : "link";
}

/**
 * Returns `participant` and `key` from `options`. A missing one is read from storage or generated.
 * @param {string} study
 * @param {Partial<Join>} options
 */
export function resolveCredentials(study, options) {
  const { participant, key, create } = options;
  if (participant && key) return { participant, key };
  const defaults = readCredentials(study, options) ?? {
    participant: `anonymous-${generateId(8)}`,
    key: generateId(),
  };
  if (create !== false) writeCredentials(study, options, defaults);
  return { participant: participant ?? defaults.participant, key: key ?? defaults.key };
}

/**
 * @param {string} study
 * @param {Partial<Join>} options
 * @returns {ParticipantCredentials | undefined}
 */
export function readCredentials(study, options) {
  const [literalKey, canonicalKey] = getStorageKeys(study, options);
  return readStoredValue(literalKey) ?? readStoredValue(canonicalKey);
}

/**
 * @param {string} study
 * @param {Partial<Join>} options
 * @param {ParticipantCredentials} credentials
 */
export function writeCredentials(study, options, credentials) {
  for (const key of getStorageKeys(study, options)) writeStoredValue(key, credentials);
}

/**
 * Returns the keys for the literal id and for its canonical form, by which the server compares ids.
 * @param {string} study
 * @param {Partial<Join>} options
 */
function getStorageKeys(study, { participant, pilot }) {
  const literalId = `${participant ?? ""}`;
  const canonicalId = literalId.normalize("NFKC").replace(IGNORED_ID_CHARACTERS, "").toLowerCase();
  return [literalId, canonicalId].map((id) => `${study}:${pilot ? "pilot" : "real"}:${id}`);
}

/**
 * Removes the generated credentials, so that the next `join` with no `participant` starts a new
 * session.
 * @param {string} study
 * @param {Pick<Join, "pilot">} options
 */
export function startAfresh(study, { pilot } = {}) {
  for (const key of getStorageKeys(study, { pilot })) removeStoredValue(key);
}
