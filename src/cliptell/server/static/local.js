// The library when the service has no archive, and so keeps nothing: videos, cues and edits live
// in this browser's IndexedDB. See library.js for what the functions do.

import { download } from "./dom.js";
import { FORMATS, differs, editable, oneLine } from "./formats.js";
import { announce } from "./library.js";
import * as service from "./service.js";

export const terms = "The service deletes each upload once it is captioned. The cues stay in this browser.";
export const exportFormats = { annotations: "Annotations" };

/** The browser copies a file to keep it. A larger one plays only until the page is closed. */
const LARGEST_KEPT_FILE = 200e6;

const videos = new Map();
const cues = new Map();
const files = new Map();
const STORES = { videos, cues, files };
let database = null;

const settled = (request, event = "success") =>
  new Promise((resolve, reject) => {
    request.addEventListener(event, () => resolve(request.result));
    request.onerror = request.onabort = () => reject(request.error);
  });

export async function load() {
  try {
    const opening = indexedDB.open("cliptell", 1);
    opening.onupgradeneeded = () =>
      Object.keys(STORES).forEach((name) => opening.result.createObjectStore(name, { keyPath: "id" }));
    database = await settled(opening);
  } catch {
    return; // The page works without, and each edit says that it was not saved.
  }
  for (const [name, map] of Object.entries(STORES)) {
    const records = await settled(database.transaction(name).objectStore(name).getAll());
    for (const record of records) map.set(record.id, record);
  }
}

async function write(name, change) {
  try {
    const transaction = database.transaction(name, "readwrite");
    change(transaction.objectStore(name));
    await settled(transaction, "complete");
  } catch {
    throw new Error("This browser's storage is full or turned off, so download the cues before you leave.");
  }
}

function put(name, record) {
  STORES[name].set(record.id, record);
  return write(name, (store) => store.put(record));
}

/** For what can be made again, so that a full store is no reason to stop. */
const keep = (name, record) => put(name, record).catch(() => {});

const cuesOf = (id) => [...cues.values()].filter((cue) => cue.video === id);
const folderOf = (file) => file.split("/").slice(0, -1).join("/");

// Enough of a stem that "dogs" finds "dog", and "playing" finds "plays".
const stems = (text) =>
  (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [])
    .filter((word) => !/^(a|an|the|is|are|of|in|on|at|to|and|with)$/.test(word))
    .map((word) => word.replace(/(?<=.{3})(ing|ed|es|e|s)$/, ""));

const within = (value, least, most) =>
  (least === undefined && most === undefined) ||
  (value !== null && value >= (least ?? 0) && value <= (most ?? Infinity));

export async function find({ q, folder, order, offset, top, ...limits }) {
  const wanted = stems(q ?? "");
  const moments = [...cues.values()]
    .filter((cue) => videos.has(cue.video) && oneLine(cue.text))
    .map((cue) => {
      const { file, added } = videos.get(cue.video);
      const words = q ? stems(`${cue.text} ${file}`) : [];
      const score = wanted.filter((stem) => words.some((word) => word.startsWith(stem))).length;
      return { ...cue, file, added, score, time: cue.start, caption: cue.text };
    })
    .filter(
      (moment) =>
        (!q || moment.score) &&
        (!folder || moment.file.startsWith(`${folder}/`)) &&
        within(moment.end - moment.start, limits.min_duration, limits.max_duration) &&
        within(moment.corrected ? 1 : moment.confidence, limits.min_confidence, limits.max_confidence),
    );
  const rank = (moment) => (order === "doubtful" ? (moment.corrected ? 2 : (moment.confidence ?? 1)) : -moment.score);
  moments.sort((a, b) => rank(a) - rank(b) || a.added - b.added || a.start - b.start);
  return { total: moments.length, moments: moments.slice(offset, offset + top) };
}

export const folders = async () =>
  [...new Set([...videos.values()].map(({ file }) => folderOf(file)))].filter(Boolean).sort();

const gone = () => Object.assign(new Error("That video is no longer here."), { status: 404 });

export async function video(id) {
  if (!videos.has(id)) throw gone();
  const source = files.get(id)?.file ?? null;
  const note = source ? null : "This file was too large to keep. Drop it again to play it.";
  return { ...videos.get(id), cues: cuesOf(id).map((cue) => ({ ...cue })), speech: [], source, note };
}

export async function correct(id, changes) {
  const cue = cues.get(id);
  if (!cue) throw gone();
  // The model's own text and times confirm a cue, unless they undo an edit.
  const corrected = differs(changes, cue.original) || !differs(changes, cue);
  await put("cues", { ...cue, ...changes, corrected });
  return { id, corrected };
}

export async function remove(id) {
  const ids = { videos: [id], files: [id], cues: cuesOf(id).map((cue) => cue.id) };
  for (const [name, map] of Object.entries(STORES)) {
    ids[name].forEach((key) => map.delete(key));
    await write(name, (store) => ids[name].forEach((key) => store.delete(key))).catch(() => {});
  }
  announce("video", { id });
}

function attach(id, file) {
  if (file.size <= LARGEST_KEPT_FILE) keep("files", { id, file });
  else files.set(id, { id, file });
}

export async function add(file, folder, report, signal) {
  const name = folder ? `${folder}/${file.name}` : file.name;
  const stamp = `${name} ${file.size} ${file.lastModified}`;
  const known = [...videos.values()].find((video) => video.stamp === stamp && !video.partial);
  if (known) {
    attach(known.id, file);
    announce("video", known);
    throw Object.assign(new Error("Already here"), { status: 409 });
  }

  const added = performance.timeOrigin + performance.now();
  const job = await service.upload("v1/jobs", { timeline: true, thumbnails: true }, file, report.uploading, signal);
  const video = { id: job.id, file: name, stamp, added, duration: null, warnings: [], partial: true };
  const forget = () => service.forget(`v1/jobs/${job.id}`);
  addEventListener("pagehide", forget);
  let count = 0;
  try {
    for await (const { name, data } of service.follow(job, signal)) {
      if (count && !videos.has(video.id)) throw new Error("Removed");
      if (name === "cue") {
        if (!count) attach(video.id, file);
        keep("cues", { ...data, id: `${video.id}-${count++}`, video: video.id, original: editable(data) });
        video.picture_start = data.picture_start;
      } else {
        report.job(data);
        const { warnings = [], frame_rate } = data.result ?? {};
        Object.assign(video, { duration: data.duration, warnings, frame_rate, partial: data.state !== "done" });
      }
      if (!count) continue; // A file that turns out not to be a video leaves nothing behind.
      keep("videos", video);
      announce("video", video);
    }
  } finally {
    removeEventListener("pagehide", forget);
    forget();
  }
  return video.id;
}

export async function exportMoments(moments, format) {
  const { suffix, write } = FORMATS[format];
  const chosen = moments.filter(({ id }) => cues.has(id));
  download(new Blob(chosen.flatMap(({ id, file }) => write([cues.get(id)], file))), `selection${suffix}`);
  return [];
}
