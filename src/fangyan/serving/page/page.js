// The page's behaviour. Whatever comes from the user or the server is set as text, never as markup.

import { openStream, record } from "./microphone.js";
import { Failure, PHRASES } from "./phrases.js";

const SHOWN_DIALECTS = 5;
const byId = (id) => document.getElementById(id);
const player = byId("player");

let chinese = (localStorage.language ?? navigator.language).startsWith("zh");
let key = "";
let model = null; // As /v1/models describes it.
let file = null;
let request = new AbortController();
let stopRecording = null;
let words = []; // The elements that can be clicked, in time order.

// Drawing.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(target, phrase) {
  target.dataset.say = phrase;
  target.textContent = phrase && PHRASES[phrase][Number(chinese)];
  return target;
}

function translate() {
  document.documentElement.lang = chinese ? "zh-CN" : "en";
  for (const target of document.querySelectorAll("[data-say]")) say(target, target.dataset.say);
}

function showFailure(error) {
  if (error.name === "AbortError") return;
  const code = error instanceof Failure ? error.code : "failed";
  byId("error").replaceChildren(say(element("strong"), code), " ", error.message);
  if (!stopRecording) say(byId("status"), "");
}

function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${two(minutes)}:${two(rest)}` : `${minutes}:${two(rest)}`;
}

function timed(target, { start, end }) {
  Object.assign(target.dataset, { start, end });
  return target;
}

function segmentRow(segment) {
  const text = element("span", {}, ...(segment.speaker ? [element("b", {}, `${segment.speaker} `)] : []));
  let at = 0;
  // A model that cannot time its words still lets the whole segment be clicked.
  for (const word of segment.words?.length ? segment.words : [{ ...segment, word: segment.text }]) {
    const start = segment.text.indexOf(word.word, at); // Marks and spaces lie between the words.
    text.append(segment.text.slice(at, start), timed(element("span", { className: "word" }, word.word), word));
    at = start + word.word.length;
  }
  text.append(segment.text.slice(at));
  return element("p", {}, timed(element("button", {}, clock(segment.start)), segment), text);
}

function gapRow(gap) {
  const note = say(element("span", { className: "note" }), gap.cause === "no-text" ? "noTextGap" : "soundGap");
  return element("p", { className: "gap" }, timed(element("button", {}, clock(gap.start)), gap), note);
}

function showUpdate({ start, text, final, gaps }) {
  byId("transcript").querySelector(".partial")?.remove();
  const time = element("button", { disabled: true }, clock(start));
  const row = element("p", { className: final ? "" : "partial" }, time, element("span", {}, text));
  byId("transcript").append(...(text ? [row] : []), ...gaps.map(gapRow));
  byId("transcript").scrollTop = byId("transcript").scrollHeight;
}

function showDialects(probabilities) {
  const likeliest = Object.entries(probabilities ?? {}).sort((one, other) => other[1] - one[1]);
  const rows = likeliest.slice(0, SHOWN_DIALECTS).map(([label, value]) => {
    const name = element("span", {}, `${model.dialects[label] ?? ""} ${label}`);
    const bar = element("progress", { value, ariaHidden: "true" });
    return element("li", {}, name, bar, element("span", {}, `${Math.round(value * 100)}%`));
  });
  byId("dialects").replaceChildren(...rows);
  const note = Object.keys(model.dialects).length ? "dialectNote" : "noLabels";
  say(byId("dialect-note"), rows.length ? "" : note);
}

function offerSubtitles(subtitles) {
  for (const format of ["srt", "vtt"]) {
    const link = byId(format);
    URL.revokeObjectURL(link.href);
    link.hidden = !subtitles;
    if (subtitles) {
      link.href = URL.createObjectURL(new Blob([subtitles[format]]));
      link.download = `${file.name.replace(/\.[^.]*$/, "")}.${format}`;
    }
  }
}

function showResult(result) {
  const heard = result.segments.length > 0;
  showDialects(result.dialect_probabilities);
  const rows = [...result.segments.filter((each) => each.text), ...(model.transcribes ? result.gaps : [])];
  rows.sort((one, other) => one.start - other.start);
  byId("transcript").replaceChildren(...rows.map((each) => (each.cause ? gapRow(each) : segmentRow(each))));
  words = [...byId("transcript").querySelectorAll(".word")];
  const ignored = result.ignored_hotwords?.join("、");
  if (ignored) byId("ignored").append(say(element("span"), "ignored"), ignored);
  offerSubtitles(heard && result.subtitles);
  const hint = !model.transcribes ? "noText" : player.error ? "cannotPlay" : "clickWord";
  say(byId("status"), heard ? hint : "noSpeech");
}

function setFile(chosen) {
  file = chosen;
  player.pause();
  URL.revokeObjectURL(player.src);
  if (file) player.src = URL.createObjectURL(file);
  player.hidden = byId("again").disabled = !file;
  byId("name").textContent = file?.name ?? "";
}

/** Drops the last result, and hangs up on a request that is still in progress. */
function begin(status) {
  request.abort();
  request = new AbortController();
  words = [];
  byId("error").replaceChildren();
  byId("ignored").replaceChildren();
  showDialects(null);
  offerSubtitles(null);
  say(byId("status"), status);
}

// Talking to the server.

async function call(path, options = {}) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Failure("unreachable");
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: { message: `HTTP ${response.status}` } }));
  throw new Failure(error.code, error.code === "invalid_api_key" ? "" : error.message);
}

async function connect() {
  try {
    [model] = (await call("v1/models")).data;
  } catch (error) {
    byId("unlock").hidden = !key && error.code !== "invalid_api_key";
    if (key || byId("unlock").hidden) showFailure(error);
    return;
  }
  byId("model").textContent = model.id;
  byId("unlock").hidden = true;
  byId("tuning").hidden = !model.transcribes;
  byId("choose").disabled = byId("speak").disabled = false;
  begin("waiting");
}

async function recognise() {
  begin("working");
  const body = new FormData();
  body.set("file", file);
  if (model.transcribes) {
    body.set("hotwords", byId("hotwords").value);
    body.set("speakers", byId("speakers").checked);
    body.set("response_format", "verbose_json");
    body.set("timestamp_granularities[]", "word");
    body.set("include[]", "subtitles");
  }
  const path = model.transcribes ? "v1/audio/transcriptions" : "v1/audio/identifications";
  try {
    const most = model.limits.upload_megabytes;
    if (file.size > most * 1e6) throw new Failure("upload_too_large", `> ${most} MB`);
    showResult(await call(path, { method: "POST", body, signal: request.signal }));
  } catch (error) {
    showFailure(error);
  }
}

function openFile(chosen) {
  if (!chosen || !model || stopRecording) return;
  setFile(chosen);
  byId("transcript").replaceChildren();
  recognise();
}

async function startRecording() {
  let stream = null;
  const recording = await record((piece) => stream?.send(piece));
  begin("listening");
  setFile(null);
  byId("transcript").replaceChildren();
  if (model.transcribes) {
    const settings = { sample_rate: recording.rate, hotwords: byId("hotwords").value, words: false };
    stream = openStream(settings, key, showUpdate, showFailure);
  }
  say(byId("speak"), "stop");
  byId("choose").disabled = true;
  stopRecording = () => {
    stopRecording = null;
    stream?.close();
    say(byId("speak"), "speak");
    byId("choose").disabled = false;
    // The whole recording then goes as a file, for dialect probabilities, word times and subtitles.
    setFile(recording.stop());
    recognise();
  };
}

// Events.

byId("language").onclick = () => {
  chinese = !chinese;
  localStorage.language = chinese ? "zh" : "en";
  translate();
};
byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  key = byId("key").value.trim();
  connect();
};
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  openFile(target.files[0]);
  target.value = "";
};
byId("again").onclick = recognise;
byId("speak").onclick = async ({ target }) => {
  if (stopRecording) return stopRecording();
  target.disabled = true;
  await startRecording().catch(showFailure);
  target.disabled = false;
};

const holdsFiles = (event) => event.dataTransfer.types.includes("Files");
document.ondragover = (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  openFile(event.dataTransfer.files[0]);
};

byId("transcript").onclick = ({ target }) => {
  if (!target.dataset.start || player.error) return;
  player.currentTime = Number(target.dataset.start);
  player.play().catch(showFailure);
};
player.ontimeupdate = () => {
  const now = player.currentTime + 0.001; // Seeking may land just short of a word's start.
  byId("transcript").querySelector(".playing")?.classList.remove("playing");
  words.find(({ dataset }) => dataset.start <= now && now < dataset.end)?.classList.add("playing");
};

translate();
connect();
