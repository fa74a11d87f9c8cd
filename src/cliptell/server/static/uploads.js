// Adding videos: files and folders that are dropped or chosen, and the list of how each is doing.

import { byId, element, showError, sleep } from "./dom.js";
import { open } from "./editor.js";
import { counted, megabytes, percent } from "./formats.js";
import { library } from "./library.js";

// A browser keeps six connections to a server, and the grid needs some of them.
const AT_ONCE = 2;
const MOST_FILES = 5000;

let terms = null;
/** Each is {file, folder, row, stop, state}; the state is waiting, running, added or left. */
let items = [];

const count = (...states) => items.filter(({ state }) => states.includes(state)).length;

/** Begin to take files. `terms` holds the service's `maxBytes`, and the `suffixes` of media. */
export function accept(given) {
  terms = given;
  byId("terms").textContent = `Up to ${megabytes(terms.maxBytes)} each. ${library.terms}`;
}

function enqueue(entries) {
  showError(null);
  if (!entries.length) return showError("That folder holds no videos or images.");
  if (entries.length > MOST_FILES) {
    return showError(`That is over ${counted(MOST_FILES, "file")}. For so many, run cliptell caption in a terminal.`);
  }
  for (const { file, folder } of entries) {
    const item = { file, folder, stop: new AbortController(), state: "waiting" };
    item.row = element(
      "li",
      {},
      element("span", { className: "upload-name" }, folder ? `${folder}/${file.name}` : file.name),
      element("span", { className: "upload-state" }, "Waiting"),
      element("button", { type: "button", className: "link", onclick: () => stop(item) }, "Stop"),
    );
    byId("upload-list").append(item.row);
    items.push(item);
  }
  advance();
}

function say(item, text, { share = 0, failed = false } = {}) {
  item.row.children[1].textContent = text;
  item.row.classList.toggle("failed", failed);
  item.row.style.setProperty("--share", share);
}

function end(item, state, text, failed = false) {
  item.state = state;
  item.row.lastChild.hidden = true;
  say(item, text, { failed });
  if (failed) byId("upload-list").prepend(item.row);
}

function stop(item) {
  item.stop.abort();
  if (item.state === "waiting") end(item, "left", "Stopped");
  summarise();
}

function advance() {
  const waiting = items.filter(({ state }) => state === "waiting");
  for (const item of waiting.slice(0, AT_ONCE - count("running"))) {
    item.state = "running";
    add(item).then(advance);
  }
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

async function add(item) {
  const { file, folder, stop: { signal } } = item;
  if (file.size > terms.maxBytes) {
    return end(item, "left", `It is ${megabytes(file.size)}, and this service takes up to ${megabytes(terms.maxBytes)}.`, true);
  }
  const report = {
    uploading: (share) => say(item, `Uploading, ${percent(share)}`, { share }),
    job({ state, progress, error }) {
      if (state === "queued") say(item, "Waiting for its turn");
      else if (state === "running") say(item, progress ? `Captioning, ${percent(progress)}` : "Captioning…", { share: progress });
      else if (state !== "done") throw new Error(error ?? "The service cancelled this video.");
    },
  };
  while (!signal.aborted) {
    try {
      const video = await library.add(file, folder, report, signal);
      end(item, "added", "Added");
      return Object.assign(item.row.lastChild, { hidden: false, textContent: "Open", onclick: () => open({ video }) });
    } catch (error) {
      if (signal.aborted) break;
      if (error.status === 409) return end(item, "left", "Already here");
      if (error.status !== 429) return end(item, "left", error.message.replace(`${file.name}: `, ""), true);
      say(item, "The service's queue is full; trying again", { failed: true });
      await Promise.race([sleep(error.retryAfter || 1), new Promise((resolve) => (signal.onabort = resolve))]);
    }
  }
  end(item, "left", "Stopped");
}

const isMedia = (name) => terms.suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));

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
  if (!terms) return showError("Enter the API key first.");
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
addEventListener("beforeunload", (event) => count("waiting", "running") && event.preventDefault());

byId("choose").onclick = byId("add").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  if (terms && target.files.length) enqueue([...target.files].map((file) => ({ file, folder: "" })));
  target.value = ""; // So that choosing the same file again counts as a change.
};

byId("stop-uploads").onclick = () => items.forEach(stop);
byId("clear-uploads").onclick = () => {
  items = [];
  byId("upload-list").replaceChildren();
  summarise();
};
