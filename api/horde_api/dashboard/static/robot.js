// The bar that says whose view this is, and removes that robot.

import { addressWith, go, nameOf, onNavigate, onRobotChange, view } from "./address.js";
import { request } from "./api.js";
import { confirmed } from "./changes.js";
import { onRobots, refreshFleet } from "./fleet.js";
import { notify } from "./notice.js";
import { tolerate } from "./session.js";
import { byId, write } from "./shared/dom.js";

let onlyName = null; // A named robot that is alone has the whole page, and needs no choosing.

const shownRobot = () => view().robot ?? onlyName;

function showBar() {
  byId("robot-bar").hidden = shownRobot() === null;
  byId("all-robots").hidden = view().robot === null;
  byId("all-robots").href = addressWith({ robot: null, alarm: null, question: null });
  write(byId("robot-name"), nameOf(shownRobot()));
}

async function remove() {
  const [robot, name] = [shownRobot(), nameOf(shownRobot())];
  const loss = "Its history and scores go, and what it has taught the others stays. If it sends again, it is a newcomer.";
  if (!(await confirmed(`Remove ${name}? ${loss}`, "Remove"))) return;
  // A browser takes these two out of an address, and the request would then be about another robot.
  if ([".", ".."].includes(robot)) return notify(`A browser cannot remove a robot named ${name}: use the client.`);
  const { hash } = location;
  go({ robot: null, alarm: null }, { replace: true }); // First, or its view would ask about it in vain.
  await request("DELETE", `v1/robots/${encodeURIComponent(robot)}`).catch((error) => {
    tolerate(error);
    notify(`Could not remove ${name}: ${error.message}`);
    location.replace(hash);
  });
  refreshFleet();
}

export function startRobot() {
  byId("remove-robot").addEventListener("click", remove);
  onRobots((robots) => {
    onlyName = robots.length === 1 ? robots[0].name : null;
    showBar();
  });
  onNavigate(showBar);
  onRobotChange(() => {
    if (view().robot === null) return;
    scrollTo(0, 0);
    byId("robot-name").focus();
  });
  showBar();
}
