// The calls to the service. A failure is an Error whose message can be shown as it is.

import { sleep } from "./dom.js";

const UNREACHABLE = "The service cannot be reached. Is cliptell serve still running?";
const RECONNECTIONS = 5;

let authorization = {};

export function useKey(key) {
  // A header cannot hold other characters, and no valid key has them.
  authorization = key ? { Authorization: `Bearer ${key.replace(/[^!-~]/g, "")}` } : {};
}

function refusal(status, body, retryAfter) {
  const message = body?.error ?? `The service answered with status ${status}.`;
  return Object.assign(new Error(message), { status, retryAfter: Number(retryAfter) });
}

/** Resolve to the response, if it is a success. `json` is sent as the body. */
export async function request(method, path, { json, signal, keepalive, headers } = {}) {
  headers = { ...authorization, ...headers, ...(json && { "Content-Type": "application/json" }) };
  const body = json && JSON.stringify(json);
  const response = await fetch(path, { method, headers, body, signal, keepalive }).catch(() => {
    throw signal?.aborted ? signal.reason : new Error(UNREACHABLE);
  });
  if (!response.ok) throw refusal(response.status, await response.json().catch(() => null));
  return response;
}

export const call = async (method, path, options) => (await request(method, path, options)).json();

/** Have the service drop a job or an export, even while the page is closing. */
export const forget = (path) => request("DELETE", path, { keepalive: true }).catch(() => {});

/** Upload `file` and resolve to its job. Unlike fetch, XMLHttpRequest tells how much is sent. */
export function upload(path, fields, file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const form = new FormData();
    for (const field of Object.entries({ ...fields, file })) form.append(...field);
    const transfer = new XMLHttpRequest();
    transfer.open("POST", path);
    transfer.responseType = "json";
    for (const header of Object.entries(authorization)) transfer.setRequestHeader(...header);
    transfer.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    transfer.onload = () =>
      transfer.status === 202
        ? resolve(transfer.response)
        : reject(refusal(transfer.status, transfer.response, transfer.getResponseHeader("Retry-After")));
    transfer.onerror = () => reject(new Error(UNREACHABLE));
    transfer.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => transfer.abort());
    transfer.send(form);
  });
}

async function* serverSentEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const field = (name) =>
        block.split("\n").find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
      if (field("data")) yield { id: field("id"), name: field("event"), data: JSON.parse(field("data")) };
    }
  }
}

/** Yield a job's events up to its `end`, carrying on where a dropped connection left off. */
export async function* follow(job, signal) {
  const headers = {};
  for (let failures = 0; failures < RECONNECTIONS; failures++) {
    try {
      const response = await request("GET", `v1/jobs/${job.id}/events`, { headers, signal });
      for await (const event of serverSentEvents(response)) {
        signal.throwIfAborted();
        failures = 0;
        if (event.id) headers["Last-Event-ID"] = event.id;
        yield event;
        if (event.name === "end") return;
      }
    } catch (error) {
      if (signal.aborted || error.status) throw error;
    }
    await sleep(1);
  }
  throw new Error(UNREACHABLE);
}
