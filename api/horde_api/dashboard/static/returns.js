// The returns that followed a run of predictions, worked out backwards from the newest frame.

/** A return counts as seen once no more than this share of its weight comes from a prediction. */
const GUESSED = 0.05;

/**
 * Entry i of `reward`, `gamma` and `followed` describes the transition into frame i.
 *
 * G_i = R_{i+1} + γ_{i+1} (f G_{i+1} + (1 − f) v_{i+1}), where f says how far the action after
 * frame i+1 was π's: past the newest frame, a cut, or a step off π, the prediction v fills in.
 *
 * Returns `observed`, the returns that really were; `completed`, which also holds those that the
 * prediction had to complete; and the share of each that was `seen`. All are null where π was not
 * followed for even one step.
 */
export function returns({ prediction, reward, gamma, followed }) {
  const observed = prediction.map(() => null);
  const [completed, seen] = [[...observed], [...observed]];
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
    seen[i] = f * (1 - guessed);
    if (guessed <= GUESSED) observed[i] = completed[i];
    value = f * completed[i] + (1 - f) * prediction[i];
    guessed = f * guessed + (1 - f);
  }
  return { observed, completed, seen };
}

/**
 * The lines by which to judge the chance of an event, or null if the question is not of one: its
 * signal, the reward over 1 − γ, must be 0 or 1 but for a few frames such as terminal ones.
 */
export function chances(history) {
  const { prediction, reward, gamma, followed } = history;
  const signal = reward.flatMap((paid, i) => (followed[i] == null ? [] : [paid && paid / (1 - gamma[i])]));
  const [zeros, ones] = [(y) => y === 0, (y) => Math.abs(y - 1) < 1e-3].map((is) => signal.filter(is).length);
  if (!zeros || signal.length - zeros - ones >= 0.1 * ones) return null;
  const { completed, seen } = returns(history);
  // After a step that was π's only in part, only that part of the error counts.
  const shared = completed.map((value, i) => value == null ? null : prediction[i] + followed[i + 1] * (value - prediction[i]));
  return { prediction, completed: shared, seen };
}
