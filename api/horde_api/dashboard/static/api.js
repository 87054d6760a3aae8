// The page's only way to the server. Addresses are relative, so it works under a proxy's prefix.

import { view } from "./address.js";

const TOKEN = "horde-token";

/** The server understood and said no. */
export class Refusal extends Error {
  constructor(status, body) {
    super(body.detail);
    this.status = status;
    this.field = body.field;
  }
}

/** The server is away, or no longer takes our token. `outages` announces each time as "lost". */
export class Outage extends Error {}
export const outages = new EventTarget();

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
};

export const questionPath = (name) => `v1/questions/${encodeURIComponent(name)}`;

function address(path, query = {}) {
  const url = new URL(path, document.baseURI);
  for (const [key, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(key, value);
  }
  return url;
}

function lost() {
  outages.dispatchEvent(new Event("lost"));
  return new Outage("The server could not be reached.");
}

export async function request(method, path, { query, body, bearer = token.get() } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (bearer) headers.Authorization = `Bearer ${bearer}`;
  // Without a deadline, a server that vanished in silence would leave the page looking live.
  const signal = AbortSignal.timeout(method === "GET" ? 15_000 : 120_000);
  let response, answer;
  try {
    const options = { method, headers, signal, body: JSON.stringify(body) };
    response = await fetch(address(path, query), options);
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw lost();
  }
  if (response.status === 401 || response.status === 503) throw lost();
  if (!response.ok) throw new Refusal(response.status, answer);
  return answer;
}

export const get = (path, query) => request("GET", path, { query });

/** Read about the chosen robot, or about all if none is. */
export const getOwn = (path, query) => get(path, { ...query, robot: view().robot });

/** The question of this name, or undefined. Its absence is no error, unlike at its own address. */
export async function findQuestion(name) {
  const { questions } = await getOwn("v1/questions", { match: name, limit: 1 });
  return questions.find((question) => question.name === name);
}

export function openSocket(path, query) {
  const url = address(path, query);
  url.protocol = url.protocol.replace("http", "ws");
  if (!token.get()) return new WebSocket(url);
  // A browser cannot set headers on a socket, so the token travels as a subprotocol.
  const encoded = btoa(token.get()).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return new WebSocket(url, ["horde", `bearer.${encoded}`]);
}
