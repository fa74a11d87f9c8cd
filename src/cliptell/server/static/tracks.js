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
    const button = element("button", { type: "button", tabIndex: -1, title, onclick: () => play(each) }, oneLine(each.text));
    Object.assign(button.style, { left: `${(100 * each.start) / length}%`, width: `${(100 * (each.end - each.start)) / length}%` });
    return button;
  };
  const tracks = timed(video);
  redraw(byId("tracks"), [length, tracks], () =>
    tracks.flatMap(([name, spans]) => [span("muted", label(name)), element("div", { className: "lane" }, ...spans.map(mark))]),
  );
  redraw(byId("track-downloads"), tracks.map(([name]) => name), () =>
    tracks.flatMap(([name]) => [["vtt", "WebVTT"], ["srt", "SRT"]].map(([format, title]) => new Option(`${label(name)} as ${title}`, `${format} .${name}.${format} ${name}`))),
  );
  byId("track-downloads").hidden = !tracks.length;
}

export function list(video, moment, play) {
  const own = timed(video).flatMap(([name, spans]) => spans.filter((each) => overlaps(each, moment)).map((each) => [name, each]));
  const line = ([name, each]) =>
    element("button", { type: "button", className: "row", onclick: () => play(each) }, span("row-time", `${label(name)} at ${clock(each.start)}`), span("span-text", each.text));
  redraw(byId("spans"), own, () => own.sort((a, b) => a[1].start - b[1].start).map(line));
}
