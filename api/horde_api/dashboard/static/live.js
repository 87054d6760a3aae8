// One reader's socket, which carries the sensors and the predictions that are on the screen.

import { onRobotChange, view } from "./address.js";
import { openSocket } from "./api.js";
import { connect, onConnect, session } from "./session.js";
import { isPooled, onPooling } from "./status.js";

const HZ = 10;
const RETRY_MS = 2000;

const wanted = new Map();
const listeners = [];
let socket = null;
let watched = [];
let timer;

export const latest = { frame: { predictions: {} } };
export const onFrame = (listener) => listeners.push(listener);

/** Say which questions one part of the page shows. */
export function watch(part, names) {
  wanted.set(part, names);
  const all = [...new Set([...wanted.values()].flat())].sort();
  if (all.join() === watched.join()) return;
  watched = all;
  reopen();
}

function reopen() {
  clearTimeout(timer);
  const old = socket;
  if (old?.readyState === WebSocket.CONNECTING) old.onopen = () => old.close();
  else old?.close();
  socket = null;
  if (!session.online || isPooled()) return;

  const match = watched.length ? watched : "";
  const opened = openSocket("v1/watch", { match, robot: view().robot, hz: HZ, actions: true });
  let retry = reopen;
  opened.onmessage = ({ data }) => {
    // If a socket that worked breaks, the server may be another by now, unnoticed by a hidden tab.
    retry = connect;
    latest.frame = JSON.parse(data);
    for (const listener of listeners) listener(latest.frame);
  };
  opened.onclose = () => {
    if (opened === socket) timer = setTimeout(retry, RETRY_MS);
  };
  socket = opened;
}

onConnect(reopen);
onPooling(reopen);
onRobotChange(() => {
  latest.frame = { predictions: {} };
  for (const listener of listeners) listener(latest.frame);
  reopen();
});
