// The calls to the service. A failure is an Error whose message can be shown as it is.

const UNREACHABLE = "The service cannot be reached. Is cliptell serve still running?";
const RECONNECTIONS = 5;

let authorization = {};

export function useKey(key) {
  // A header cannot hold other characters, and no valid key has them.
  authorization = { Authorization: `Bearer ${key.replace(/[^!-~]/g, "")}` };
}

function refusal(status, body) {
  const message = body?.error ?? `The service answered with status ${status}.`;
  return Object.assign(new Error(message), { status });
}

export async function health() {
  try {
    return await (await fetch("health")).json();
  } catch {
    throw new Error(UNREACHABLE);
  }
}

/** Upload `file` and resolve to its job. Unlike fetch, XMLHttpRequest tells how much is sent. */
export function submit(file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const form = new FormData();
    form.append("timeline", "true");
    form.append("explain", "true");
    form.append("file", file);
    const request = new XMLHttpRequest();
    request.open("POST", "v1/jobs");
    request.responseType = "json";
    for (const header of Object.entries(authorization)) request.setRequestHeader(...header);
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onload = () =>
      request.status === 202
        ? resolve(request.response)
        : reject(refusal(request.status, request.response));
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(form);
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
  const headers = { ...authorization };
  for (let failures = 0; failures < RECONNECTIONS; failures++) {
    try {
      const response = await fetch(`v1/jobs/${job.id}/events`, { headers, signal });
      if (!response.ok) throw refusal(response.status, await response.json().catch(() => null));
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
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
  throw new Error(UNREACHABLE);
}

/** Cancel a job and have the service forget it, even while the page is closing. */
export function forget(job) {
  const options = { method: "DELETE", headers: authorization, keepalive: true };
  fetch(`v1/jobs/${job.id}`, options).catch(() => {});
}
