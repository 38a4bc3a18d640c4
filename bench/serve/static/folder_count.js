// A count in a folder of `predict` or `slide`. The server saves each change, and answers with the new summary.

import { Count } from "./count.js";
import { call, persistent } from "./server.js";

const answersOf = ({ cells, is_checked }) => ({ cells, is_checked });

export class FolderCount extends Count {
  #path;
  #revision;
  #saved; // each photo's answers as the server has them
  #unanswered = null; // a request that may or may not have arrived, and so must go again as it was
  #save = persistent(() => this.#saveChanges(), (error) => {
    this.report("summing", error && `${error.message}${this.isSaved ? "" : " Your last answers are not saved yet."}`);
  });

  constructor(folder, number, { name, revision, photos }) {
    super();
    this.model = folder.model;
    this.hasPhotos = folder.has_photos;
    this.#path = `samples/${number}`;
    this.#revision = revision;
    this.sample.name = name;
    this.sample.photos = photos.map((photo, at) => {
      const cells = photo.cells.map((cell) => ({ box: null, ...cell }));
      return { ...photo, cells, id: `${this.#path}/${at}`, model: photo.refused ? null : this.model.digest };
    });
    this.#saved = this.#answers;
    this.#save();
  }

  get isSaved() {
    return !this.#unanswered?.hasChanges && String(this.#answers) === String(this.#saved);
  }

  get activity() {
    if (this.isSaved) return "All answers are saved.";
    return this.isOutOfReach ? "Not saved: keep this page open." : "Saving…";
  }

  picture = (photo) => call(photo.id);

  change(edit) {
    edit(this.sample);
    this.#save();
    this.onchange();
  }

  get #answers() {
    return this.sample.photos.map((photo) => JSON.stringify(answersOf(photo)));
  }

  async #saveChanges() {
    do {
      this.#unanswered ??= this.#nextRequest();
      const { body, answers, asSummary } = this.#unanswered;
      const { revision, summary } = await call(this.#path, body);
      this.#unanswered = null;
      this.#revision = revision;
      this.#saved = answers;
      this.sample.summary = asSummary(summary);
    } while (!this.isSaved);
  }

  #nextRequest() {
    const answers = this.#answers, { photos } = this.sample;
    const changed = [...photos.keys()].filter((at) => answers[at] !== this.#saved[at]);
    const body = {
      revision: this.#revision,
      photos: Object.fromEntries(changed.map((at) => [at, answersOf(photos[at])])),
    };
    return { body, answers, hasChanges: changed.length > 0, asSummary: this.awaitingSummary(photos) };
  }
}
