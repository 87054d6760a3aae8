// The demo's arena, shown only by a server that has the demo's routes.

import { onNavigate } from "./address.js";
import { get, request } from "./api.js";
import { refreshDetail, shownQuestion } from "./detail.js";
import { byId, element, write } from "./shared/dom.js";
import { number } from "./shared/format.js";
import { poll } from "./poll.js";
import { drawScene, GRADIENT, paintFloor } from "./scene.js";
import { onConnect, session, tolerate } from "./session.js";

let arena = null;
let floor = null;

async function detect() {
  const { paths } = await get("openapi.json");
  byId("arena").hidden = !("/v1/demo/arena" in paths);
}

async function loadArena() {
  if (byId("arena").hidden) return;
  arena = await get("v1/demo/arena");
  byId("seek").ariaPressed = String(arena.driver === "seek");
  byId("seek").ariaDisabled = String(!arena.can_seek);
  byId("no-seeker").hidden = arena.can_seek;
  drawScene(byId("floor"), arena, floor);
}

async function loadFloor() {
  if (byId("arena").hidden || !arena) return;
  const question = shownQuestion()?.name;
  const facing = byId("facing").value;
  const heading = facing ? (facing * Math.PI) / 180 : arena.robot.heading;
  floor = question && paintFloor((await get("v1/demo/floor", { question, heading })).predictions);
  drawScene(byId("floor"), arena, floor);
  write(byId("scale-low"), number(floor?.low));
  write(byId("scale-high"), number(floor?.high));
  const caption = ["What ", element("code", {}, question), " would predict at each spot."];
  byId("floor-caption").replaceChildren(...(floor ? caption : []));
}

function put(path, body) {
  if (arena && session.canWrite) request("PUT", path, { body }).catch(tolerate);
}

function placeLamp({ offsetX, offsetY, target }) {
  const within = (share) => Math.min(Math.max(share, 0), 1);
  const x = within(offsetX / target.clientWidth) * arena?.width;
  const y = within(1 - offsetY / target.clientHeight) * arena?.height;
  put("v1/demo/lamp", { x, y });
}

/** Send the lamp to the corner furthest from where it is. */
function moveLamp() {
  const opposite = (at, size) => (at < size / 2 ? 0.8 : 0.2) * size;
  const x = opposite(arena?.lamp.x, arena?.width);
  put("v1/demo/lamp", { x, y: opposite(arena?.lamp.y, arena?.height) });
}

export function startArena() {
  byId("scale").querySelector("i").style.background = GRADIENT;
  onConnect(() => detect().catch(tolerate));
  poll(loadArena, 100);
  const refreshFloor = poll(loadFloor, 600);
  onNavigate(() => refreshDetail().then(refreshFloor));
  byId("facing").addEventListener("change", refreshFloor);
  byId("floor").addEventListener("click", placeLamp);
  byId("move-lamp").addEventListener("click", moveLamp);
  byId("seek").addEventListener("click", () => {
    if (arena?.can_seek) put("v1/demo/driver", { driver: arena.driver === "seek" ? "wander" : "seek" });
  });
}
