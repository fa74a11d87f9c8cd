// Plays a video on cliptell's clock, which starts with its earliest stream. It plays the file itself
// where the browser can, or else short pieces that the service converts, or else shows stills.

import { byId, setSource, show } from "./dom.js";
import { clock, isPhoto, sentence } from "./formats.js";
import { middle, thumbnail } from "./library.js";
import { request } from "./service.js";

const PIECE_SECONDS = 12;
// Times are rounded to the millisecond, which could land on the other side of a cut.
const NUDGE = 0.002;

const element = byId("video");
const scrubber = byId("scrubber");
const listeners = [];

/** As GET /v1/videos/{id} gives it. Until that has answered, it has no `playback`. */
let video = null;
let mode = "stills"; // or "file" or "pieces"
let loaded = null; // the {start, end} that the element holds, and `zero`: our 0 on its clock
let target = null; // where to go once loading ends
let stopAt = Infinity;
let wantsToPlay = false;
let loading = new AbortController();
let nextPiece = null;

const duration = () => video?.duration ?? Infinity;
const playsOn = () => target === null && mode !== "stills" && !element.paused;

export const currentTime = () => target ?? (loaded ? element.currentTime - loaded.zero : 0);
/** As `currentTime`, without the nudge that a seek is given. */
export const playhead = () => target ?? Math.max(0, currentTime() - NUDGE);
export const onTime = (listener) => listeners.push(listener);
export const showSubtitle = (text) => show(byId("subtitle"), text);

/** Switch to `next`, or to nothing. Call `playSpan` after. */
export function open(next) {
  unload();
  video = next;
  mode = { original: "file", preview: "pieces" }[video?.playback] ?? "stills";
  wantsToPlay = false;
  target = 0;
  draw(null);
}

/** Mark a moment, and play from `from` to `until`. A still stands in until the video loads. */
export function playSpan({ start, end }, { from = start, until = end, play = true } = {}) {
  const still = thumbnail(video.id, middle({ start, end })) + (isPhoto(video.duration) ? "&large=true" : "");
  setSource(byId("still"), video.problem ? null : still);
  byId("last-frame").hidden = true;
  markSpan({ start, end });
  stopAt = until;
  wantsToPlay = play;
  go(from);
}

export function markSpan({ start, end }) {
  if (stopAt < Infinity) stopAt = end;
  scrubber.style.setProperty("--start", start);
  scrubber.style.setProperty("--end", end);
}

export function toggle() {
  wantsToPlay = !wantsToPlay;
  const now = currentTime();
  if (wantsToPlay && now > duration() - 0.1) return go(Number(scrubber.style.getPropertyValue("--start")));
  if (wantsToPlay && now > stopAt - 0.1) stopAt = Infinity;
  if (target === null) resume();
  else go(target);
}

function resume() {
  // A browser may refuse to start a video that nobody has clicked on.
  if (wantsToPlay) element.play().catch((error) => error.name === "NotAllowedError" && stop());
  else element.pause();
  draw();
}

function stop() {
  wantsToPlay = false;
  resume();
}

function stopAtEnd() {
  stop();
  element.currentTime = loaded.zero + stopAt - NUDGE;
}

function unload() {
  loading.abort();
  loading = new AbortController();
  loaded = nextPiece = null;
  URL.revokeObjectURL(element.src);
  element.removeAttribute("src");
  element.load();
}

/** Resolve to when the first picture comes on the browser's clock, or to null if it cannot play. */
function load(source, signal) {
  return new Promise((resolve) => {
    const first = () => {
      // A browser that knows the sound's codec but not the picture's reports no error.
      if (!element.videoWidth) return resolve(null);
      // Firefox drops more kinds of sound than the others, such as PCM, and seeks to wrong frames in Matroska.
      const isFirefox = mode === "file" && "mozHasAudio" in element;
      if (isFirefox && ((video.has_sound && !element.mozHasAudio) || /\.mkv$/i.test(video.file))) return resolve(null);
      try {
        const frame = new VideoFrame(element);
        resolve(frame.timestamp / 1e6);
        frame.close();
      } catch {
        resolve(element.currentTime);
      }
    };
    element.addEventListener("loadeddata", first, { signal, once: true });
    element.addEventListener("error", () => resolve(null), { signal, once: true });
    URL.revokeObjectURL(element.src);
    element.src = source instanceof Blob ? URL.createObjectURL(source) : source;
    element.load();
  });
}

/** Keep the picture up while the element changes to another piece. */
function holdFrame() {
  const canvas = Object.assign(byId("last-frame"), { width: element.videoWidth, height: element.videoHeight });
  canvas.getContext("2d").drawImage(element, 0, 0);
  canvas.hidden = false;
}

function fetchPiece(time) {
  const start = Math.max(0, Math.min(time, duration() - 0.1));
  const end = Math.min(start + PIECE_SECONDS, stopAt > start + 0.1 ? stopAt : Infinity, duration());
  const path = `v1/videos/${video.id}/preview?start=${start.toFixed(3)}&end=${end.toFixed(3)}`;
  const blob = request("GET", path, { signal: loading.signal }).then((response) => response.blob());
  blob.catch(() => {}); // Whoever plays it hears of the failure.
  return { start, end, blob };
}

function fallBack() {
  const time = currentTime();
  mode = mode === "file" ? "pieces" : "stills";
  unload();
  go(time);
}

async function go(time) {
  const wasLoading = mode === "file" && !loaded && element.src;
  target = time;
  if (mode === "stills") {
    const playable = ["original", "preview"].includes(video.playback);
    return draw(video.problem ? sentence(video.problem) : playable ? "This browser cannot play this file, so here are stills." : null);
  }
  if (wasLoading) return draw();
  if (mode === "file" && !loaded) {
    draw();
    const first = await load(`v1/videos/${video.id}/media`, loading.signal);
    // Firefox starts a late picture at once, ahead of its sound.
    if (first === null || first < video.picture_start - 0.1) return fallBack();
    // Some browsers keep the file's own clock, which need not start at 0.
    const zero = Math.max(0, first - video.picture_start);
    loaded = { zero, start: 0, end: element.duration - zero };
    // Browsers get the length of some files wrong, and cannot seek past it.
    if (loaded.end < duration() - 0.5) return fallBack();
  } else if (mode === "pieces" && !(loaded && loaded.start <= time && time < loaded.end)) {
    let piece = nextPiece?.start === time ? nextPiece : null;
    if (!piece) unload();
    piece ??= fetchPiece(time);
    const { signal } = loading;
    loaded = nextPiece = null;
    draw("Converting for this browser…");
    try {
      const blob = await piece.blob;
      signal.throwIfAborted();
      if ((await load(blob, signal)) === null) return fallBack();
      loaded = { start: piece.start, end: piece.end, zero: -piece.start };
    } catch (error) {
      wantsToPlay &&= signal.aborted;
      return signal.aborted || draw(error.message);
    }
  }
  element.currentTime = loaded.zero + target + NUDGE;
  target = null;
  resume();
}

function draw(note) {
  if (note !== undefined || target === null) show(byId("stage-note"), note);
  element.classList.toggle("waiting", target !== null);
  byId("transport").classList.toggle("idle", mode === "stills" && (video?.playback !== undefined || isPhoto(video?.duration ?? null)));
  byId("play").ariaPressed = wantsToPlay && mode !== "stills";
  const now = Math.max(0, currentTime());
  const length = video?.duration ?? loaded?.end ?? 0;
  byId("position").textContent = scrubber.ariaValueText = `${clock(now)} / ${clock(length)}`;
  scrubber.max = length;
  scrubber.value = now;
  scrubber.style.setProperty("--length", length || 1);
  byId("tracks").style.setProperty("--now", now / (length || 1));
  listeners.forEach((listener) => listener(now));
}

function watch() {
  if (!playsOn()) return;
  // A little early, so that no frame of the next shot is seen.
  if (currentTime() >= stopAt - 0.03) stopAtEnd();
  else if (mode === "pieces" && loaded.end < Math.min(stopAt, duration()) - 0.1) nextPiece ??= fetchPiece(loaded.end);
  draw();
}

function watchEachFrame() {
  watch();
  if (playsOn()) requestAnimationFrame(watchEachFrame);
}

element.addEventListener("playing", watchEachFrame);
element.addEventListener("timeupdate", watch); // A tab in the background gets no frames.
element.addEventListener("error", () => loaded && fallBack());
element.addEventListener("ended", () => {
  if (target !== null) return;
  const more = mode === "pieces" && wantsToPlay && loaded.end < Math.min(stopAt, duration()) - 0.1;
  if (!more) return wantsToPlay && stopAt <= loaded.end + 0.1 ? stopAtEnd() : stop();
  holdFrame();
  go(loaded.end);
});

function scrub(time) {
  if (mode === "pieces" && loaded) holdFrame();
  stopAt = Infinity;
  go(Math.min(Math.max(time, 0), Number(scrubber.max)));
}

/** Pause, and go this many frames forward or back. */
export function stepFrames(count) {
  const [rate, first] = [video.moments[0].frame_rate || 25, video.picture_start ?? 0];
  const frame = Math.floor((currentTime() + NUDGE / 2 - first) * rate);
  wantsToPlay = false;
  scrub(first + (frame + count) / rate);
}

scrubber.addEventListener("input", () => {
  // Each new piece costs a conversion, so those wait until the handle is let go.
  const time = scrubber.valueAsNumber;
  if (mode !== "pieces" || (loaded && loaded.start <= time && time < loaded.end)) return scrub(time);
  element.pause();
  target = time;
  draw();
});
scrubber.addEventListener("change", () => target !== null && scrub(target));
scrubber.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  if (event.shiftKey) scrub(currentTime() + step);
  else stepFrames(step);
});

byId("play").onclick = byId("stage").onclick = toggle;
byId("mute").onclick = () => (byId("mute").ariaPressed = element.muted = !element.muted);
byId("fullscreen").hidden = !document.fullscreenEnabled;
byId("fullscreen").onclick = () =>
  document.fullscreenElement ? document.exitFullscreen() : byId("viewer").requestFullscreen();
