// The archive as the page sees it, and the events by which the page's parts tell each other of changes:
//
//   changed    the archive is no longer what the page shows
//   edited     a moment now reads {id, caption, start, end}, saved or not
//   saved      the archive has the moment that was {from} as {moment}
//   removed    these moments' video has left the archive
//   opened     the panel shows this moment, or is closed (null)
//   status     what GET /v1/status says
//   accepted, searched, selection

import { download, sleep } from "./dom.js";
import * as service from "./service.js";

const changes = new EventTarget();

export const announce = (name, detail) => changes.dispatchEvent(new CustomEvent(name, { detail }));
export const on = (name, listener) => changes.addEventListener(name, (event) => listener(event.detail));

/** What POST /v1/session and GET /health say, once the page has started. */
export const session = {};

export const middle = ({ start, end }) => (start + end) / 2;
export const thumbnail = (video, time) => `v1/videos/${video}/thumbnail?at=${time.toFixed(3)}`;

export const find = (query, signal) => service.call("GET", `v1/moments?${new URLSearchParams(query)}`, { signal });
export const video = (id) => service.call("GET", `v1/videos/${id}`);

/** Which of a video's `moments` is the one that was `old`. Its id changes when its start does. */
export function successor(old, moments) {
  const shared = ({ start, end }) => (Math.min(end, old.end) - Math.max(start, old.start)) / (Math.max(end, old.end) - Math.min(start, old.start));
  return moments.find(({ id }) => id === old.id) ?? moments.reduce((best, next) => (shared(next) > shared(best) ? next : best));
}

let revision = null;

/** Tell the page what is being added, and whether anything has changed. */
export async function check() {
  const status = await service.call("GET", "v1/status").catch(() => null);
  if (!status) return;
  announce("status", status);
  if (revision !== null && status.revision !== revision) announce("changed");
  revision = status.revision;
}

export async function watch() {
  for (;;) {
    await sleep(1);
    if (!document.hidden) await check();
  }
}

/** Download a selection, as POST /v1/exports takes it, and resolve to how the export went. */
export async function exportMoments(json, { report, signal } = {}) {
  let state = await service.call("POST", "v1/exports", { json });
  const path = `v1/exports/${state.id}`;
  try {
    while (state.state === "running") {
      report?.(state.progress);
      await sleep(0.25);
      state = await service.call("GET", path, { signal });
    }
  } catch (error) {
    service.forget(path);
    throw error;
  }
  if (state.error) throw new Error(state.error);
  download(`${path}/file`, state.file);
  return state;
}
