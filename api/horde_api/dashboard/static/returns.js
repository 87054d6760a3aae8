// The returns that followed a run of predictions, worked out backwards from the newest frame.

/** A return counts as seen once no more than this share of its weight comes from a prediction. */
const GUESSED = 0.05;

/**
 * Entry i of `reward`, `gamma` and `followed` describes the transition into frame i.
 *
 * G_i = R_{i+1} + γ_{i+1} (f G_{i+1} + (1 − f) v_{i+1}), where f says how far the action after
 * frame i+1 was π's: past the newest frame, a cut, or a step off π, the prediction v fills in.
 *
 * Returns `seen`, the returns that were really observed, and `completed`, which also holds those
 * that the prediction had to complete. Both are null where π was not followed for even one step.
 */
export function returns({ prediction, reward, gamma, followed }) {
  const seen = prediction.map(() => null);
  const completed = [...seen];
  let value = prediction.at(-1);
  let guessed = 1;
  for (let i = prediction.length - 2; i >= 0; i--) {
    const f = followed[i + 1];
    const known = f && reward[i + 1] != null && (value != null || gamma[i + 1] === 0);
    if (!known) {
      [value, guessed] = [prediction[i], 1];
      continue;
    }
    completed[i] = reward[i + 1] + gamma[i + 1] * value;
    guessed *= gamma[i + 1];
    if (guessed <= GUESSED) seen[i] = completed[i];
    value = f * completed[i] + (1 - f) * prediction[i];
    guessed = f * guessed + (1 - f);
  }
  return { seen, completed };
}
