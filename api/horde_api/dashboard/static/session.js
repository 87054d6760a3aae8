// Whether the page is connected, and with what rights. It keeps trying until it is.

import { get, Outage, outages, Refusal, request, token } from "./api.js";
import { byId, write } from "./shared/dom.js";

const RETRY_MS = 1000;
const REFUSED = "The server does not accept that token.";

export const session = { online: false, canWrite: false, spec: null, schemas: null };
const listeners = [];
let connecting = false;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Call `listener` after each connection: the server may have come back with another spec. */
export const onConnect = (listener) => listeners.push(listener);

/** Let pass the failures that come with a network; anything else is a fault in this page. */
export function tolerate(error) {
  if (!(error instanceof Outage || error instanceof Refusal)) throw error;
}

export function announce(text, tone) {
  write(byId("connection"), text);
  byId("connection").dataset.tone = tone;
  document.body.classList.toggle("offline", !session.online);
  byId("unlock").hidden = !session.online || session.canWrite;
  for (const button of document.querySelectorAll("[data-writes]")) {
    button.disabled = !(session.online && session.canWrite);
  }
}

/** Resolves when the dialog closes, with or without a new token. */
function askForToken(complaint) {
  write(byId("token-error"), complaint);
  byId("token-value").value = "";
  byId("token-cancel").hidden = !session.online; // Without a token there is nothing to go back to.
  byId("token").showModal();
  return new Promise((resolve) => byId("token").addEventListener("close", resolve, { once: true }));
}

async function attempt() {
  const { access } = await get("v1/access");
  if (access === "none") {
    announce("Token needed", "warn");
    await askForToken(token.get() ? REFUSED : "");
    return;
  }
  const [spec, api] = await Promise.all([get("v1/spec", { questions: false }), get("openapi.json")]);
  session.spec = spec;
  session.schemas = api.components.schemas; // They name the algorithms, settings and measures.
  session.canWrite = access === "write";
  session.online = true;
}

export async function connect() {
  if (connecting) return;
  connecting = true;
  session.online = false;
  while (!session.online) {
    await attempt().catch((error) => {
      tolerate(error);
      announce(error instanceof Refusal ? error.message : "Reconnecting…", "bad");
      return sleep(RETRY_MS);
    });
  }
  connecting = false;
  announce("Connecting…", "");
  for (const listener of listeners) listener(session.spec);
}

outages.addEventListener("lost", connect);

/** A token takes the place of the one that is kept only once the server has accepted it. */
async function tryToken(bearer) {
  const { access } = await request("GET", "v1/access", { bearer });
  if (access === "none") {
    write(byId("token-error"), REFUSED);
    return byId("token-value").select();
  }
  token.set(bearer);
  byId("token").close();
}

byId("token").addEventListener("submit", (event) => {
  event.preventDefault();
  tryToken(byId("token-value").value.trim()).catch((error) => {
    tolerate(error);
    write(byId("token-error"), error.message);
  });
});

byId("token-cancel").addEventListener("click", () => byId("token").close());
byId("unlock").addEventListener("click", () => askForToken("").then(connect));
