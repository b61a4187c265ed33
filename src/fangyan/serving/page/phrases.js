// Everything that the page says, in English and in Chinese.

export const PHRASES = {
  otherLanguage: ["中文", "English"],
  key: ["This server needs its API key.", "此服务器需要 API 密钥。"],
  unlock: ["Continue", "继续"],
  drop: ["Drop an audio or video file here", "把音频或视频文件拖到这里"],
  choose: ["Choose a file", "选择文件"],
  speak: ["Speak", "开始说话"],
  stop: ["Stop", "停止"],
  dialect: ["Dialect", "方言"],
  dialectNote: ["The likeliest dialects will appear here.", "这里将显示最可能的方言。"],
  noLabels: ["This model does not name dialects.", "此模型不识别方言种类。"],
  hotwords: ["Hotwords", "热词"],
  hotwordsNote: ["Names and terms to listen for, one a line.", "需要留意的人名、地名或术语，每行一个。"],
  ignored: ["The model cannot write these, so they were left out: ", "模型写不出以下热词，已忽略："],
  speakers: ["Tell speakers apart", "区分说话人"],
  again: ["Transcribe again", "重新转写"],
  transcript: ["Transcript", "转写结果"],
  srt: ["Download SRT", "下载 SRT 字幕"],
  vtt: ["Download VTT", "下载 VTT 字幕"],
  waiting: ["Choose a file or speak to begin.", "选择文件或开始说话。"],
  listening: ["Listening…", "正在聆听…"],
  working: ["Working…", "正在识别…"],
  clickWord: ["Click a word to play from there.", "点击任意字词，从该处播放。"],
  cannotPlay: ["This browser cannot play the file.", "浏览器无法播放此文件。"],
  noSpeech: ["No speech was heard.", "未检测到语音。"],
  noTextGap: ["(Speech that got no text)", "（此处有语音，未能转写）"],
  soundGap: ["(Loud sound that was not taken for speech)", "（此处有较响的声音，未识别为语音）"],
  noText: ["This model names dialects but writes no text.", "此模型只识别方言种类，不转写文字。"],

  // Failures, by the server's codes. Its own message, in English, follows as the detail.
  failed: ["That did not work.", "操作失败。"],
  unreachable: ["The server cannot be reached.", "无法连接服务器。"],
  noMicrophone: ["The microphone cannot be opened.", "无法打开麦克风。"],
  insecure: ["The microphone needs HTTPS or localhost.", "使用麦克风需要 HTTPS 或 localhost。"],
  invalid_api_key: ["The key is wrong.", "密钥不正确。"],
  invalid_audio: ["The file cannot be read.", "无法读取此文件。"],
  upload_too_large: ["The file is too large.", "文件太大。"],
  audio_too_long: ["The recording is too long.", "录音太长。"],
  too_many_hotwords: ["There are too many hotwords.", "热词太多。"],
  busy: ["The server is busy.", "服务器繁忙，请稍后再试。"],
};

/** A failure that the page can name: `code` is a key of PHRASES. */
export class Failure extends Error {
  constructor(code, detail = "") {
    super(detail);
    this.code = code in PHRASES ? code : "failed";
  }
}
