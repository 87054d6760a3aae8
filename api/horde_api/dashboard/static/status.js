// The server's status, and how old all that the page shows is.

import { go, nameOf, onRobotChange, view } from "./address.js";
import { getOwn } from "./api.js";
import { notify } from "./notice.js";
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

export const isFleet = () => status?.robots > 1;

/** Whether the page is about a whole fleet. It then shows no answers, which are each robot's own. */
export const isPooled = () => view().robot === null && isFleet();

const poolingListeners = [];

/** Call `listener` when `isPooled` has changed. */
export const onPooling = (listener) => poolingListeners.push(listener);

function showPooling() {
  if (document.body.classList.contains("pooled") === isPooled()) return;
  document.body.classList.toggle("pooled");
  for (const listener of poolingListeners) listener();
}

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
  const { robot } = view();
  askedAt = now();
  try {
    status = await getOwn("v1/status");
  } catch (error) {
    if (error.status !== 404 || robot !== view().robot) throw error;
    notify(`There is no robot named ${nameOf(robot)}. It may have been removed.`);
    return go({ robot: null }, { replace: true });
  } finally {
    askedAt = null;
  }
  answeredAt = now();
  if (robot !== view().robot) return;
  showAge();
  showPooling();
  for (const listener of listeners) listener(status, isFresh());
}

export function startStatus() {
  onRobotChange(showPooling);
  onRobotChange(poll(load, 1000));
  setInterval(() => askedAt !== null && showAge(), 500);
}
