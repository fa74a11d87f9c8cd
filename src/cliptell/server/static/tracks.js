// A video's tracks in the panel: a lane for each along the video, and the spans of the open moment.

import { byId, element, redraw, span } from "./dom.js";
import { clock, oneLine } from "./formats.js";
import { session } from "./library.js";

const label = (name) => session.tracks[name] ?? name;
const overlaps = (a, b) => a.start < b.end && a.end > b.start;
// The date holds for the whole video, and stands in the panel's heading.
const timed = (video) => Object.entries(video.tracks ?? {}).filter(([name, spans]) => spans.length && name !== "recorded");

/** Whether the moment is of a fixed camera, and nobody comes or goes in it. */
export const isUneventful = ({ tracks }, moment) => Boolean(tracks?.events) && !tracks.events.some((event) => overlaps(event, moment));

export function draw(video, play) {
  const length = video.duration || 1;
  const mark = (each) => {
    const title = `${clock(each.start)} ${oneLine(each.text)}`;
    const words = each.end - each.start > length / 15 ? oneLine(each.text) : null; // Or only a letter would show.
    const button = element("button", { type: "button", tabIndex: -1, title, onclick: () => play(each) }, words);
    Object.assign(button.style, { left: `${(100 * each.start) / length}%`, width: `${(100 * (each.end - each.start)) / length}%` });
    return button;
  };
  const tracks = timed(video);
  redraw(byId("tracks"), [length, tracks], () =>
    tracks.flatMap(([name, spans]) => [span("muted", label(name)), element("div", { className: "lane" }, ...spans.map(mark))]),
  );
  const names = tracks.map(([name]) => name);
  redraw(byId("download-format"), names, () => [
    ...["", ...names].map(downloads),
    new Option("Chapters for YouTube", "chapters"),
    new Option("Chapters as WebVTT", "chapters  .vtt"),
    new Option("Annotations for training", "annotations"),
  ]);
}

/** The choices for a track, or for the captions. Each value is "FORMAT TRACK SUFFIX", or its start. */
function downloads(track) {
  const source = track ? label(track) : "Captions";
  const formats = { vtt: "WebVTT", srt: "SRT", text: "text", csv: "CSV" };
  const options = Object.entries(formats).map(([format, name]) => new Option(`${source} as ${name}`, `${format} ${track}`));
  return element("optgroup", { label: source }, ...options);
}

export function list(video, moment, play) {
  const own = timed(video).flatMap(([name, spans]) => spans.filter((each) => overlaps(each, moment)).map((each) => [name, each]));
  const line = ([name, each]) =>
    element("button", { type: "button", className: "row", onclick: () => play(each) }, span("row-time", `${label(name)} at ${clock(each.start)}`), span("span-text", each.text));
  redraw(byId("spans"), own, () => own.sort((a, b) => a[1].start - b[1].start).map(line));
}
