// Recording from the microphone, with live results while it lasts.

import { Failure } from "./phrases.js";

/** Starts to record. `stop()` on the result gives the whole recording as a WAV file. */
export async function record(onPiece) {
  if (!navigator.mediaDevices) throw new Failure("insecure");
  // A browser's noise suppression is tuned for listeners, and smears what the model needs.
  const audio = { channelCount: 1, echoCancellation: false, noiseSuppression: false };
  const media = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Failure("noMicrophone", error.message);
  });
  const context = new AudioContext(); // At the device's own rate: the server resamples.
  await context.audioWorklet.addModule("tap.js");
  const tap = new AudioWorkletNode(context, "tap", { channelCount: 1, channelCountMode: "explicit" });
  const pieces = [];
  tap.port.onmessage = ({ data }) => {
    pieces.push(data);
    onPiece(data);
  };
  context.createMediaStreamSource(media).connect(tap).connect(context.destination);
  return {
    rate: context.sampleRate,
    stop() {
      tap.port.onmessage = null;
      media.getTracks().forEach((track) => track.stop());
      context.close();
      return wavFile(pieces, context.sampleRate);
    },
  };
}

/** Opens the server's WebSocket. Samples that are sent before it is ready wait for it. */
export function openStream(settings, key, onUpdate, onFailure) {
  const hex = [...new TextEncoder().encode(key)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  const url = new URL("v1/audio/stream", location.href).href.replace(/^http/, "ws");
  const socket = new WebSocket(url, key ? ["fangyan", `key.${hex}`] : ["fangyan"]);
  const early = [JSON.stringify(settings)];
  socket.onopen = () => early.splice(0).forEach((message) => socket.send(message));
  socket.onclose = () => onFailure(new Failure("unreachable"));
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.error) {
      socket.onclose = null;
      onFailure(new Failure(message.error.code, message.error.message));
    } else if ("text" in message) {
      onUpdate(message);
    }
  };
  return {
    send(piece) {
      if (socket.readyState === WebSocket.CONNECTING) early.push(piece);
      else if (socket.readyState === WebSocket.OPEN) socket.send(piece);
    },
    close() {
      socket.onclose = socket.onmessage = null;
      socket.close();
    },
  };
}

function wavFile(pieces, rate) {
  const size = pieces.reduce((sum, piece) => sum + piece.byteLength, 0);
  const [u16, u32] = [Uint16Array, Uint32Array].map((type) => (...values) => type.of(...values));
  const format = ["fmt ", u32(16), u16(1, 1), u32(rate, rate * 2), u16(2, 16)]; // Mono 16-bit PCM.
  const parts = ["RIFF", u32(36 + size), "WAVE", ...format, "data", u32(size), ...pieces];
  return new File(parts, "recording.wav", { type: "audio/wav" });
}
