// Takes a video from the user to the service, and the corrected cues back to the user.

import * as cues from "./cues.js";
import { byId, element, show } from "./dom.js";
import { FORMATS, clock, percent } from "./formats.js";
import * as player from "./player.js";
import * as service from "./service.js";

const downloadButtons = byId("downloads").querySelectorAll("button");
let maxBytes = Infinity;
let fileName = "";
let awaitingKey = null;
let stop = () => {};

const showError = (text) => show(byId("error"), text);
const megabytes = (bytes) => `${(bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 })} MB`;
const countCues = () => `${cues.cues.length} cue${cues.cues.length === 1 ? "" : "s"}`;

function showWorkspace(wanted) {
  byId("welcome").hidden = wanted;
  byId("workspace").hidden = byId("another").hidden = !wanted;
  document.title = wanted ? `${fileName} · cliptell` : "cliptell";
}

function showProgress(text, share) {
  byId("status").textContent = text;
  byId("running").hidden = false;
  if (share) byId("progress").value = share;
  else byId("progress").removeAttribute("value");
}

/** End the work on a video. Cues that have arrived stay, to be corrected and downloaded. */
function showEnd(text) {
  const stopHadFocus = byId("running").contains(document.activeElement);
  byId("status").textContent = text;
  byId("running").hidden = true;
  if (!cues.cues.length) {
    player.pause();
    showWorkspace(false);
  }
  if (stopHadFocus) byId(cues.cues.length ? "another" : "choose").focus();
}

function showJob(job) {
  const warnings = job.result?.warnings ?? [];
  byId("warnings").replaceChildren(...warnings.map((text) => element("li", {}, text)));
  byId("warnings").hidden = !warnings.length;
  cues.setDuration(job.duration);
  if (job.state === "queued") showProgress("Waiting for its turn…");
  else if (job.state === "running") {
    showProgress(job.progress ? `Captioning, ${percent(job.progress)}` : "Captioning…", job.progress);
  } else if (job.state === "done") showEnd(`${countCues()} · ${clock(job.duration)}`);
  else throw new Error(job.error ?? "The service cancelled this video.");
}

function askForKey(reason) {
  byId("key-form").hidden = false;
  byId("key").value = "";
  byId("key").focus();
  showError(reason);
}

async function open(file) {
  if (file.size > maxBytes) {
    showError(`${file.name} is ${megabytes(file.size)}, and this service takes up to ${megabytes(maxBytes)}.`);
    return;
  }
  if (!byId("key-form").hidden) {
    awaitingKey = file;
    askForKey(`Enter the API key to caption ${file.name}.`);
    return;
  }
  if (cues.hasUnsavedEdits() && !confirm("Your edits have not been downloaded. Discard them?")) return;

  stop();
  const controller = new AbortController();
  let job = null;
  stop = () => {
    controller.abort();
    if (job) service.forget(job);
    job = null;
  };
  const stopThis = stop;

  byId("name").textContent = fileName = file.name;
  byId("warnings").hidden = true;
  downloadButtons.forEach((button) => (button.disabled = true));
  showError(null);
  cues.clear();
  player.open(file);
  showWorkspace(true);
  showProgress("Uploading…");
  try {
    const onUpload = (share) => showProgress(`Uploading, ${percent(share)}`, share);
    job = await service.submit(file, onUpload, controller.signal);
    for await (const { name, data } of service.follow(job, controller.signal)) {
      if (name === "cue") {
        cues.add(data);
        downloadButtons.forEach((button) => (button.disabled = false));
      } else showJob(data);
    }
  } catch (error) {
    if (controller.signal.aborted) return;
    showEnd(`Stopped after ${countCues()}`);
    if (error.status === 401) {
      awaitingKey = file;
      askForKey("The service did not accept that key.");
    } else showError(error.message);
  } finally {
    stopThis();
  }
}

function download(format) {
  const { suffix, write } = FORMATS[format];
  const href = URL.createObjectURL(new Blob(write(cues.cues, fileName)));
  element("a", { href, download: fileName.replace(/(?<=.)\.[^.]*$/, "") + suffix }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  cues.markSaved();
}

downloadButtons.forEach((button) => (button.onclick = () => download(button.dataset.format)));
byId("choose").onclick = byId("another").onclick = () => byId("file").click();

byId("file").onchange = ({ target }) => {
  if (target.files.length) open(target.files[0]);
  target.value = ""; // So that choosing the same file again counts as a change.
};

byId("cancel").onclick = () => {
  stop();
  showEnd(`Stopped after ${countCues()}`);
};

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  service.useKey(byId("key").value);
  byId("key-form").hidden = true;
  showError(null);
  if (awaitingKey) open(awaitingKey);
  else byId("choose").focus();
  awaitingKey = null;
};

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});

addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) document.body.classList.remove("dragging");
});

addEventListener("drop", (event) => {
  const { files, items } = event.dataTransfer;
  document.body.classList.remove("dragging");
  if (!files.length) return;
  event.preventDefault();
  if (files.length > 1 || items[0].webkitGetAsEntry()?.isDirectory) {
    showError("Drop one video at a time. For many, use cliptell caption in a terminal.");
  } else open(files[0]);
});

addEventListener("beforeunload", (event) => cues.hasUnsavedEdits() && event.preventDefault());
addEventListener("pagehide", () => stop());

try {
  const { model, max_upload_bytes, needs_key } = await service.health();
  maxBytes = max_upload_bytes;
  show(byId("model"), `model ${model}`);
  byId("limit").textContent = `Up to ${megabytes(maxBytes)}.`;
  if (needs_key) askForKey(null);
} catch (error) {
  showError(error.message);
}
