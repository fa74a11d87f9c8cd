// The calls to the service. A failure is an Error whose message can be shown as it is.

const UNREACHABLE = "The service cannot be reached. Is cliptell serve still running?";

let authorization = {};

export function useKey(key) {
  // A header cannot hold other characters, and no valid key has them.
  authorization = key ? { Authorization: `Bearer ${key.replace(/[^!-~]/g, "")}` } : {};
}

function refusal(status, body, details) {
  const message = body?.error ?? `The service answered with status ${status}.`;
  return Object.assign(new Error(message), { status, ...details });
}

/** Resolve to the response, if it is a success. `json` is sent as the body. */
export async function request(method, path, { json, signal, keepalive } = {}) {
  const headers = { ...authorization, ...(json && { "Content-Type": "application/json" }) };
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
    for (const entry of Object.entries(authorization)) transfer.setRequestHeader(...entry);
    transfer.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    const header = (name) => transfer.getResponseHeader(name);
    transfer.onload = () =>
      transfer.status === 202
        ? resolve(transfer.response)
        : reject(refusal(transfer.status, transfer.response, { retryAfter: Number(header("Retry-After")), location: header("Location") }));
    transfer.onerror = () => reject(new Error(UNREACHABLE));
    transfer.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => transfer.abort());
    transfer.send(form);
  });
}
