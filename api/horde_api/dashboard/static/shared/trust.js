// Showing whether to believe an answer. horde/questions/trust.py decides it, and words it.

import { byId, show } from "./dom.js";

const TONES = { checked: "good", weak: "warn", imagined: "warn", guess: "bad", diverged: "bad" };

export const isGuess = (trust) => trust?.kind === "guess";

/** Put the sentence in #trust. */
export function showTrust(trust) {
  show(byId("trust"), trust?.sentence);
  byId("trust").dataset.tone = TONES[trust?.kind] ?? "";
}
