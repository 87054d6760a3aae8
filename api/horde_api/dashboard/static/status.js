// The server's status, and how old all that the page shows is.

import { get } from "./api.js";
import { poll } from "./poll.js";
import { announce, session } from "./session.js";
import { duration } from "./shared/format.js";

const PATIENCE_SECONDS = 3;

const listeners = [];
let status = null;
let askedAt = null;
let answeredAt = null;

const now = () => performance.now() / 1000;

/** Call `listener` with each status, and whether the robot's frames in it are recent. */
export const onStatus = (listener) => listeners.push(listener);

/** For how many seconds a robot of this rate may send nothing before it counts as silent. */
export const longestWait = () => Math.max(PATIENCE_SECONDS, 3 / session.spec.rate_hz);

const isFresh = () => status.frame_age !== null && status.frame_age < longestWait();

function showAge() {
  if (!session.online) return;
  const isHung = askedAt !== null && now() - askedAt > PATIENCE_SECONDS;
  document.body.classList.toggle("hung", isHung);
  if (isHung) return announce(`No answer for ${duration(now() - (answeredAt ?? askedAt))}`, "bad");
  if (!status) return;
  document.body.classList.toggle("stale", !isFresh() && status.step > 0);
  if (isFresh()) announce("Live", "good");
  else if (status.frame_age === null) announce("Waiting for frames", "warn");
  else announce(`No frames for ${duration(status.frame_age)}`, status.robot_connected ? "warn" : "bad");
}

async function load() {
  askedAt = now();
  status = await get("v1/status").finally(() => (askedAt = null));
  answeredAt = now();
  showAge();
  for (const listener of listeners) listener(status, isFresh());
}

export function startStatus() {
  poll(load, 1000);
  setInterval(() => askedAt !== null && showAge(), 500);
}
