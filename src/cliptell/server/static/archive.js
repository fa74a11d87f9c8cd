// The library when the service has an archive. See library.js for what the functions do.

import { download, sleep } from "./dom.js";
import { announce } from "./library.js";
import * as service from "./service.js";

export const terms = "They are copied into the folder “added”, beside the results file.";
export const exportFormats = {
  clips: "MP4 clips",
  fcpxml: "Final Cut Pro XML",
  otio: "OpenTimelineIO",
  edl: "EDL",
  videofolder: "Hugging Face folder",
  webdataset: "WebDataset",
  html: "Web page",
  csv: "CSV",
  jsonl: "JSONL",
  parquet: "Parquet",
  vtt: "WebVTT",
  srt: "SRT",
};

const thumbnail = (video, time) => `v1/videos/${video}/thumbnail?at=${time.toFixed(3)}`;
const middle = ({ start, end }) => (start + end) / 2;

export async function find(query, signal) {
  const found = await service.call("GET", `v1/moments?${new URLSearchParams(query)}`, { signal });
  for (const moment of found.moments) {
    // A shot's first frame is often a fade or a blur.
    moment.picture = thumbnail(moment.video, moment.time > moment.start ? moment.time : middle(moment));
  }
  return found;
}

export const folders = () => service.call("GET", "v1/folders");

export async function video(id) {
  const video = await service.call("GET", `v1/videos/${id}`);
  const givesConfidence = video.moments.some(({ confidence }) => confidence !== null);
  const cues = video.moments.map((moment) => ({
    ...moment,
    text: moment.caption,
    blank: givesConfidence && moment.confidence === null, // The model is not asked about those.
    picture: thumbnail(id, middle(moment)) + (video.playback === "still" ? "&large=true" : ""),
  }));
  const preview = async (start, end, signal) =>
    (await service.request("GET", `v1/videos/${id}/preview?start=${start}&end=${end}`, { signal })).blob();
  return {
    ...video,
    cues,
    frame_rate: cues[0]?.frame_rate,
    note: video.problem && `${video.problem[0].toUpperCase()}${video.problem.slice(1)}.`,
    source: video.playback === "original" ? `v1/videos/${id}/media` : null,
    preview: video.problem || video.playback === "still" ? null : preview,
  };
}

export const correct = (id, { text, start, end }) =>
  service.call("PUT", `v1/moments/${id}`, { json: { caption: text, start, end }, keepalive: true });

export async function add(file, folder, report, signal) {
  const job = await service.upload("v1/videos", { folder }, file, report.uploading, signal);
  // Closing the page leaves the job to finish, since its result goes into the archive.
  signal.addEventListener("abort", () => service.forget(`v1/jobs/${job.id}`));
  let id = null;
  for await (const { name, data } of service.follow(job, signal)) {
    if (name !== "cue") report.job(data);
    id = data.video;
  }
  service.forget(`v1/jobs/${job.id}`);
  announce("video", { id });
  return id;
}

export async function exportMoments(moments, format, report, signal) {
  const json = { format, moments: moments.map((moment) => moment.id) };
  let state = await service.call("POST", "v1/exports", { json });
  const path = `v1/exports/${state.id}`;
  try {
    while (state.state === "running") {
      report(state.progress);
      await sleep(0.25);
      state = await service.call("GET", path, { signal });
    }
  } catch (error) {
    service.forget(path);
    throw error;
  }
  if (state.error) throw new Error(state.error);
  download(`${path}/file`, state.file);
  return state.failures;
}
