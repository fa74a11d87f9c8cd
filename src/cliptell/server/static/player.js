// Plays a video on cliptell's clock, which starts with its earliest stream. It plays the file itself
// where the browser can, or else short pieces that the service converts, or else shows stills.

import { byId, setSource, show } from "./dom.js";
import { clock, isPhoto } from "./formats.js";

const PIECE_SECONDS = 12;
// Times are rounded to the millisecond, which could land on the other side of a cut.
const NUDGE = 0.002;

const element = byId("video");
const scrubber = byId("scrubber");
const listeners = [];

/** Its `source` is a URL or a File, and `preview(start, end, signal)` a piece; either may be null. */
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
export const onTime = (listener) => listeners.push(listener);
export const showSubtitle = (text) => show(byId("subtitle"), text);

/** Switch to `next`, or to nothing. Call `playSpan` after. */
export function open(next) {
  unload();
  video = next;
  mode = video?.source ? "file" : video?.preview ? "pieces" : "stills";
  wantsToPlay = false;
  target = 0;
  draw(video?.note);
}

/** Show a cue's span from `from` on, and stop at its end. `picture` stands in until it loads. */
export function playSpan({ start, end, picture }, from = start, play = true) {
  setSource(byId("still"), picture);
  byId("last-frame").hidden = true;
  markSpan({ start, end });
  stopAt = end;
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
  const blob = video.preview(start.toFixed(3), end.toFixed(3), loading.signal);
  blob.catch(() => {}); // Whoever plays it hears of the failure.
  return { start, end, blob };
}

function fallBack() {
  const time = currentTime();
  mode = mode === "file" && video.preview ? "pieces" : "stills";
  unload();
  go(time);
}

async function go(time) {
  const wasLoading = mode === "file" && !loaded && element.src;
  target = time;
  if (mode === "stills") {
    return draw(video.note ?? (isPhoto(video.duration) ? null : "This browser cannot play this file, so here are stills."));
  }
  if (wasLoading) return draw();
  if (mode === "file" && !loaded) {
    draw();
    const first = await load(video.source, loading.signal);
    if (first === null) return fallBack();
    // Some browsers keep the file's own clock, which need not start at 0.
    const zero = Math.max(0, first - (video.picture_start ?? 0));
    loaded = { zero, start: 0, end: element.duration - zero };
    // Browsers get the length of some files wrong, and cannot seek past it.
    if (video.preview && loaded.end < duration() - 0.5) return fallBack();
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
  if (target >= loaded.end && target < duration() - 0.1) {
    element.pause();
    return draw("This browser cannot reach this part of the file, so here is a still.");
  }
  element.currentTime = loaded.zero + target + NUDGE;
  target = null;
  resume();
}

function draw(note) {
  if (note !== undefined || target === null) show(byId("stage-note"), note);
  element.classList.toggle("waiting", target !== null);
  byId("transport").classList.toggle("idle", mode === "stills");
  byId("play").ariaPressed = wantsToPlay && mode !== "stills";
  const now = Math.max(0, currentTime());
  const length = video?.duration ?? loaded?.end ?? 0;
  byId("position").textContent = scrubber.ariaValueText = `${clock(now)} / ${clock(length)}`;
  scrubber.max = length;
  scrubber.value = now;
  scrubber.style.setProperty("--length", length || 1);
  listeners.forEach((listener) => listener(now));
}

function watch() {
  if (!playsOn()) return;
  // A little early, so that no frame of the next shot is seen.
  if (currentTime() >= stopAt - 0.03) {
    stop();
    element.currentTime = loaded.zero + stopAt - NUDGE;
  } else if (mode === "pieces" && loaded.end < Math.min(stopAt, duration()) - 0.1) {
    nextPiece ??= fetchPiece(loaded.end);
  }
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
  if (!more) return stop();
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
  const [rate, first] = [video.frame_rate || 25, video.picture_start ?? 0];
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
