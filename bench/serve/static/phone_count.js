// A count that lives in this browser. A photo is stored before anything else is done with it; the server keeps nothing.

import { countsOf, withEarlierAnswers } from "./cells.js";
import { Count } from "./count.js";
import { counted } from "./dom.js";
import { call, persistent } from "./server.js";
import { changeSample, emptySample, isReadable, readFile, readSample } from "./storage.js";
import { examine } from "./upload.js";

const REFUSALS = [400, 413, 415, 422]; // sending it again would not help
const PHOTO_SECONDS = 60; // doubles each time that a photo takes longer

export class PhoneCount extends Count {
  model = JSON.parse(localStorage.model ?? "null");
  canAddPhotos = true;
  unstoredPhotos = 0;
  #changes = 0;
  #failures = new Map(); // by photo: how often the server failed on it, and how long to wait for it
  #tabs = new BroadcastChannel("cellbench");
  #send = persistent(() => this.#sendWaiting(), (error) => this.#reportOutage("sending", error));
  #sumUp = persistent(() => this.#tally(), (error) => this.#reportOutage("summing", error));

  async start() {
    this.#tabs.onmessage = () => this.#load();
    await this.#load();
    this.reconnect();
  }

  reconnect() {
    this.#send();
    this.#sumUp();
  }

  get waiting() {
    const examined = new Set(this.examined);
    return this.photos.filter((photo) => !examined.has(photo) && !photo.refused);
  }

  get activity() {
    const [all, waiting] = [this.photos.length, this.waiting.length];
    if (this.unstoredPhotos) return `Storing ${counted(this.unstoredPhotos, "photo")}…`;
    if (this.problems.has("sending") && waiting) return `${counted(waiting, "photo")} waiting for the server`;
    if (this.isOutOfReach) return "Waiting for the server";
    return waiting ? `Counting photo ${all - waiting + 1} of ${all}…` : "";
  }

  hasFailedOn = (photo) => this.#failures.has(photo.id);
  file = (photo) => readFile(photo.id);
  picture = async (photo) => await readFile(`${photo.id} preview`) ?? this.file(photo);

  async add(files) {
    const ids = files.map(() => crypto.getRandomValues(new Uint32Array(2)).join("-"));
    const started = Date.now();
    this.problems.delete("storing");
    this.unstoredPhotos += files.length;
    await this.change((sample) => {
      sample.started ??= started;
      files.forEach((file, at) => sample.photos.push({ id: ids[at], name: unusedName(file.name, sample.photos) }));
    }, Object.fromEntries(files.map((file, at) => [ids[at], file])));
    // A browser may have stored only where each file lies, and a camera's files don't stay there.
    for (const [at, file] of files.entries()) {
      const bytes = await file.arrayBuffer().catch(() => null);
      if (bytes) await this.change(() => {}, { [ids[at]]: new Blob([bytes], { type: file.type }) });
    }
    this.unstoredPhotos -= files.length;
    this.onchange();
  }

  rename(name) {
    this.change((sample) => sample.name = name);
  }

  reset() {
    this.history = [];
    this.change((sample) => Object.assign(sample, emptySample(), { started: null }));
  }

  async change(edit, files) {
    edit(this.sample);
    this.#changes++;
    const storing = changeSample(edit, files);
    this.onchange();
    try {
      await storing;
      this.#tabs.postMessage(null);
    } catch (error) {
      const lost = files ? "The last photos" : "The last change";
      this.report("storing", `${lost} could not be stored (${error.name}). Free some space, and try again.`);
      await this.#load();
    }
    if (this.waiting.length) this.#send();
    if (!this.summary) this.#sumUp();
  }

  async #load() {
    const changes = this.#changes, sample = await readSample();
    if (changes !== this.#changes) return this.#load();
    const state = this.state;
    this.sample = sample;
    this.model = JSON.parse(localStorage.model ?? "null");
    if (state !== this.state) this.history = []; // undoing would overwrite another tab's work
    this.onchange();
  }

  async #askForModel() {
    const model = await call("model");
    if (model.digest !== this.model?.digest) this.history = [];
    this.model = model;
    localStorage.model = JSON.stringify(model);
    this.onchange();
  }

  async #sendWaiting() {
    await this.#askForModel();
    const tried = new Set(), failures = (photo) => this.#failures.get(photo.id)?.times ?? 0;
    const next = () => this.waiting.filter(({ id }) => !tried.has(id)).sort((a, b) => failures(a) - failures(b))[0];
    let failure;
    for (let photo = next(); photo; photo = next()) {
      tried.add(photo.id);
      failure = await this.#sendOne(photo) ?? failure;
    }
    if (failure) throw failure;
  }

  /** Returns an error that may be this photo's alone, and so must not hold up the others. */
  async #sendOne(photo) {
    const { times, seconds } = this.#failures.get(photo.id) ?? { times: 0, seconds: PHOTO_SECONDS };
    const file = await this.file(photo);
    if (!file) return null; // a new count has begun, or it is still being stored
    if (!await isReadable(file)) return this.#update(photo, () => ({ refused: "Its file is gone. Drop it." }));
    let found;
    try {
      found = await examine(file, this.model, seconds);
    } catch (error) {
      if (REFUSALS.includes(error.status)) return this.#update(photo, () => ({ refused: error.message }));
      this.#failures.set(photo.id, { times: times + 1, seconds: error.isLate ? 2 * seconds : seconds });
      if (error.status >= 500) return error;
      throw error;
    }
    this.#failures.delete(photo.id);
    if (found.model !== this.model.digest) return void this.#send();
    const { model, size, nuclei, lamp, field_share, sketch, preview } = found, classes = this.model.classes;
    const fields = { model, size, observed: { nuclei, lamp, field_share, sketch } };
    const withCells = (own) =>
      own.model === model ? {} : { ...fields, ...withEarlierAnswers(found.cells, own, classes) };
    return this.#update(photo, withCells, preview && { [`${photo.id} preview`]: preview });
  }

  #update({ id }, fieldsFor, files) {
    return this.change((sample) => {
      const photo = sample.photos.find((photo) => photo.id === id);
      if (photo) Object.assign(photo, fieldsFor(photo));
    }, files ?? undefined);
  }

  async #tally() {
    if (!this.model) await this.#askForModel();
    const asSummary = this.awaitingSummary(this.examined),
      { classes, digest } = this.model,
      started = this.sample.started;
    const photos = this.examined.map(({ name, cells, is_checked, observed }) => {
      return { name, cells, is_checked, counts: countsOf(cells, classes), ...observed };
    });
    const waiting = this.waiting.length, missing = this.photos.length - photos.length - waiting;
    try {
      const summary = asSummary(await call("tally", { photos, waiting, missing, model: digest }));
      this.change((sample) => sample.started === started && (sample.summary = summary));
    } catch (error) {
      if (error.status !== 409) throw error;
      await this.#askForModel();
      this.reconnect();
    }
  }

  #reportOutage(kind, error) {
    this.report(kind, error && `${error.message} Your photos and answers are safe here, and will be sent.`);
  }
}

/** A phone's camera calls every photo image.jpg. */
function unusedName(name, photos) {
  const taken = new Set(photos.map((photo) => photo.name));
  let candidate = name;
  for (let number = 2; taken.has(candidate); number++) candidate = name.replace(/(\.[^.]*)?$/, ` (${number})$1`);
  return candidate;
}
