// The video with its captions, or stills where the browser cannot play it.

import { byId } from "./dom.js";
import { vttText } from "./formats.js";

const video = byId("video");
const track = video.addTextTrack("captions", "cliptell", "en");
const trackCues = new Map();
track.mode = "showing";

export const playable = () => !video.hidden;
export const currentTime = () => video.currentTime;
export const onTime = (listener) => video.addEventListener("timeupdate", listener);

function useStills(wanted) {
  video.hidden = wanted;
  byId("still").hidden = !wanted;
  if (wanted) video.pause();
}

video.addEventListener("error", () => useStills(true));
// A browser that knows the sound's codec but not the picture's reports no error.
video.addEventListener("loadedmetadata", () => useStills(!video.videoWidth));

/** Play `file` from the user's own disk. */
export function open(file) {
  URL.revokeObjectURL(video.src);
  trackCues.forEach((trackCue) => track.removeCue(trackCue));
  trackCues.clear();
  showStill(null, "");
  useStills(false);
  byId("still-note").hidden = file.type.startsWith("image/");
  video.src = URL.createObjectURL(file);
  video.muted = true; // Browsers only let a silent video start by itself.
  if (!matchMedia("(prefers-reduced-motion)").matches) play();
}

// A refusal to play needs no handling: the error event has brought up the stills.
const play = () => video.play().catch(() => {});
export const pause = () => video.pause();
export const toggle = () => (video.paused ? play() : pause());

export function seek(seconds) {
  // Times are rounded to the millisecond, which could land on the frame before a cut.
  if (playable()) video.currentTime = seconds + 0.002;
}

/** Add `cue` to the captions, or bring it up to date. */
export function caption(cue) {
  if (trackCues.has(cue)) track.removeCue(trackCues.get(cue));
  trackCues.set(cue, new VTTCue(cue.start, cue.end, vttText(cue.text)));
  track.addCue(trackCues.get(cue));
}

export function showStill(picture, text) {
  const image = byId("still-picture");
  image.hidden = !picture;
  if (picture) image.src = picture;
  byId("still-text").textContent = text;
}
