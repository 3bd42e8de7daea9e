// The join request, and the choice of its `key`.

/** @import { Join, Joined } from "./types.d.ts" */
import { Refusal, sendRequest } from "./connection.js";
import { readCredentials, resolveCredentials, writeCredentials } from "./links.js";

/**
 * Returns null if `options.create` is false and there is no session.
 * @param {string} apiUrl
 * @param {string} study
 * @param {Partial<Join>} options
 */
export async function requestJoin(apiUrl, study, options) {
  const url = `${apiUrl}/studies/${encodeURIComponent(study)}/sessions`;
  const body = { ...options, ...resolveCredentials(study, options) };
  /** @returns {Promise<Joined | null>} */
  const sendJoin = () => sendRequest("POST", url, { body });
  if (options.source !== "prolific") return sendJoin();

  // A Prolific link's key is its SESSION_ID, which changes if the participant retakes the study.
  const stored = readCredentials(study, options);
  const joined = await sendJoin().catch(async (error) => {
    if (error.code !== "key_differs" || !stored || stored.key === body.key) throw error;
    body.key = stored.key;
    const resumed = await sendJoin();
    // The completion code would pay for the same session in a second Prolific study.
    if (resumed?.status === "finished" && stored.recruiter_study !== body.recruiter_study) {
      const detail = "this participant finished the study under another recruiter_study";
      throw new Refusal({ status: 409, code: "already_participated", detail });
    }
    return resumed;
  });
  const { participant, key, recruiter_study } = body;
  if (joined) writeCredentials(study, options, { participant, key, recruiter_study });
  return joined;
}
