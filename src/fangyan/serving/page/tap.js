// Runs on the audio thread, and hands over 16-bit samples in pieces of about a tenth of a second.

registerProcessor("tap", class extends AudioWorkletProcessor {
  piece = new Int16Array(Math.round(sampleRate / 10));
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.piece[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.filled === this.piece.length) {
        this.port.postMessage(this.piece.slice());
        this.filled = 0;
      }
    }
    return true;
  }
});
