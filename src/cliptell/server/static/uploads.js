// Adding videos: files and folders that are dropped or chosen, and the list of how each is doing.
// The list also shows the uploads of other tabs and earlier visits, and the work on a served folder.

import { byId, element, link, show, showError, sleep, span } from "./dom.js";
import * as editor from "./editor.js";
import { counted, megabytes, percent, sentence } from "./formats.js";
import * as library from "./library.js";
import * as service from "./service.js";

// A browser keeps six connections to a server, and the grid needs some of them.
const AT_ONCE = 2;
const MOST_FILES = 5000;

/** Each is {name, row, stop, state}, with a `file` or a `job`; the state is waiting, running, added or left. */
let items = [];

const count = (...states) => items.filter(({ state }) => states.includes(state)).length;
const isSending = ({ state, job }) => state === "waiting" || (state === "running" && !job);

function list(name, properties) {
  const item = { name, stop: new AbortController(), state: "waiting", ...properties };
  item.row = element("li", {}, span("upload-name", name), span("upload-state", "Waiting"), link("Stop", () => stop(item)));
  byId("upload-list").append(item.row);
  items.push(item);
  return item;
}

/** Add a file with the `fields` of POST /v1/videos. Resolves to its video's id, if the archive has it in the end. */
export function add(file, fields) {
  return new Promise((ended) => {
    list(fields.folder ? `${fields.folder}/${file.name}` : file.name, { file, fields, ended });
    advance();
  });
}

function enqueue(entries) {
  showError(null);
  if (!entries.length) return showError("That folder holds no videos or images.");
  if (entries.length > MOST_FILES) {
    return showError(`That is over ${counted(MOST_FILES, "file")}. For so many, run cliptell serve FOLDER.`);
  }
  const isFirst = !byId("welcome").hidden && matchMedia("(min-width: 56rem)").matches;
  const [first] = entries.map(({ file, folder }) => add(file, { folder }));
  if (isFirst) first.then((video) => video && !editor.current() && editor.open({ video }, { play: false }));
}

function say(item, text, { share = 0, failed = false } = {}) {
  item.row.children[1].textContent = text;
  item.row.classList.toggle("failed", failed);
  item.row.style.setProperty("--share", share);
}

function end(item, state, text, { video, failed } = {}) {
  item.state = state;
  item.row.lastChild.replaceWith(video ? link("Open", () => editor.open({ video })) : "");
  say(item, text, { failed });
  if (failed) byId("upload-list").prepend(item.row);
  item.ended?.(video);
}

function stop(item) {
  item.stop.abort();
  if (item.state === "waiting") end(item, "left", "Stopped");
  summarise();
}

function advance() {
  const free = AT_ONCE - items.filter(({ state, file }) => file && state === "running").length;
  for (const item of items.filter(({ state, file }) => file && state === "waiting").slice(0, free)) run(item);
  summarise();
}

function summarise() {
  const [busy, added, left] = [count("waiting", "running"), count("added"), count("left")];
  const text = busy ? `Adding videos: ${added} of ${items.length} done` : `Added ${counted(added, "video")}`;
  byId("upload-summary").textContent = left ? `${text}, ${left} not added` : text;
  byId("uploads").hidden = !items.length;
  byId("stop-uploads").hidden = !busy;
  byId("clear-uploads").hidden = Boolean(busy);
}

async function upload(item) {
  const { file, fields, stop: { signal } } = item;
  const limit = library.session.max_upload_bytes;
  if (file.size > limit) throw new Error(`It is ${megabytes(file.size)}, and this service takes up to ${megabytes(limit)}.`);
  for (;;) {
    try {
      return await service.upload("v1/videos", fields, file, (share) => say(item, `Uploading, ${percent(share)}`, { share }), signal);
    } catch (error) {
      if (error.status !== 429) throw error;
      say(item, "The service's queue is full; trying again", { failed: true });
      await Promise.race([sleep(error.retryAfter || 1), new Promise((resolve) => (signal.onabort = resolve))]);
      signal.throwIfAborted();
    }
  }
}

/** Closing the page leaves a job to finish, since its result goes into the archive. */
async function run(item) {
  const { signal } = item.stop;
  item.state = "running";
  try {
    item.job ??= await upload(item);
    while (["queued", "running"].includes(item.job.state)) {
      const { state, progress, id } = item.job;
      say(item, state === "queued" ? "Waiting for its turn" : progress ? `Captioning, ${percent(progress)}` : "Captioning…", { share: progress });
      await sleep(0.3);
      item.job = await service.call("GET", `v1/jobs/${id}`, { signal });
    }
    const { error, video, stored_as } = item.job;
    if (!video) throw new Error(error ?? "The service cancelled this video.");
    await library.check();
    end(item, error ? "left" : "added", `${error ? "Already here" : "Added"} as ${stored_as}`, { video });
  } catch (error) {
    if (signal.aborted && item.job) service.forget(`v1/jobs/${item.job.id}`);
    if (signal.aborted) end(item, "left", "Stopped");
    else if (error.status === 409) end(item, "left", error.message.replace(/^.*?,/, "Already here"), { video: error.location.split("/").pop() });
    else end(item, "left", error.message.replace(`${item.file?.name ?? item.name}: `, ""), { failed: true });
  }
  advance();
}

library.on("status", ({ jobs, folder }) => {
  // A job of ours is unknown to us until its upload has been answered.
  const strangers = items.some(isSending) ? [] : jobs.filter(({ id }) => !items.some(({ job }) => job?.id === id));
  for (const job of strangers) run(list(job.file, { job }));
  summarise();
  if (!folder) return;
  const { arriving, total, done, progress, failures, error } = folder;
  const work = total ? `Captioning the folder: ${done} of ${counted(total, "file")} done` : arriving && `Looking at ${counted(arriving, "file")}…`;
  show(byId("folder-work"), error ? `Captioning has paused. ${sentence(error)}` : work || null);
  byId("folder-work").style.setProperty("--share", progress);
  show(byId("failure-count"), failures.length && `${counted(failures.length, "file")} could not be read`);
  show(byId("failure-list"), failures.join("\n"));
  byId("failures").hidden = !failures.length;
});

const isMedia = (name) => library.session.suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));

/** The media under a dropped folder. A file that is dropped itself is tried whatever its name. */
async function* walk(directory) {
  const reader = directory.createReader();
  const entries = [];
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) entries.push(...batch);
  for (const entry of entries.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))) {
    if (entry.name.startsWith(".")) continue;
    if (entry.isDirectory) yield* walk(entry);
    else if (isMedia(entry.name)) {
      yield { file: await new Promise((...ends) => entry.file(...ends)), folder: directory.fullPath.slice(1) };
    }
  }
}

addEventListener("drop", async (event) => {
  document.body.classList.remove("dragging");
  // The browser empties `items` at the first await.
  const dropped = [...event.dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  if (!dropped.length) return;
  event.preventDefault();
  if (!library.session.archive) return showError("Enter the API key first.");
  const entries = [];
  try {
    for (const { entry, file } of dropped) {
      if (!entry?.isDirectory) entries.push({ file, folder: "" });
      else for await (const found of walk(entry)) if (entries.push(found) > MOST_FILES) break;
    }
  } catch (error) {
    return showError(`The folder cannot be read: ${error.message}`);
  }
  enqueue(entries);
});

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});

addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dragging"));
addEventListener("beforeunload", (event) => items.some(isSending) && event.preventDefault());

for (const button of document.querySelectorAll("[data-picks]")) button.onclick = () => byId(button.dataset.picks).click();
byId("file").onchange = byId("directory").onchange = ({ target }) => {
  const entries = [...target.files].map((file) => ({ file, folder: file.webkitRelativePath.split("/").slice(0, -1).join("/") }));
  const isWanted = ({ file, folder }) => !folder || (isMedia(file.name) && !file.webkitRelativePath.includes("/."));
  if (entries.length) enqueue(entries.filter(isWanted));
  target.value = ""; // So that choosing the same file again counts as a change.
};

byId("stop-uploads").onclick = () => items.forEach(stop);
byId("clear-uploads").onclick = () => {
  items = [];
  byId("upload-list").replaceChildren();
  summarise();
};
