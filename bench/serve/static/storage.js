// The phone's count in IndexedDB: one record for the sample, and beside it each photo's file and preview.

const SAMPLE = "sample";

const finished = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error ?? new Error("It was aborted."));
  });

export const emptySample = () => ({ name: "", photos: [], summary: null });

const opening = indexedDB.open("cellbench", 2);
opening.onupgradeneeded = async ({ oldVersion }) => {
  const store = opening.result.createObjectStore("count");
  if (oldVersion !== 1) return;
  // Version 0.2.0 may have left a count unfinished, with a record for each photo.
  const photos = await finished(opening.transaction.objectStore("photos").getAll());
  const unsent = (photo, at) => ({ ...photo, name: `${at + 1} ${photo.name}`, blob: null, model: null });
  for (const { id, blob } of photos) store.put(blob, id);
  store.put({ ...emptySample(), photos: photos.map(unsent) }, SAMPLE);
  opening.result.deleteObjectStore("photos");
};
const opened = finished(opening);

const open = async (mode) => (await opened).transaction("count", mode).objectStore("count");

export const readFile = async (key) => finished((await open("readonly")).get(key));
export const isReadable = (file) => file.slice(0, 1).arrayBuffer().then(() => true, () => false);
export const readSample = async () => await readFile(SAMPLE) ?? emptySample();

/**
 * Reads, edits and writes in one transaction, so that another tab's work is never overwritten. `files` are stored
 * with it, by keys that start with their photo's id; those of photos that are gone go too.
 */
export async function changeSample(edit, files = {}) {
  const store = await open("readwrite");
  const done = finished(store.transaction);
  for (const [key, file] of Object.entries(files)) store.put(file, key);
  const [sample, keys] = await Promise.all([store.get(SAMPLE), store.getAllKeys()].map(finished));
  const edited = sample ?? emptySample();
  edit(edited);
  const wanted = new Set([SAMPLE, ...edited.photos.map((photo) => photo.id)]);
  for (const key of keys) if (!wanted.has(key.split(" ")[0])) store.delete(key);
  store.put(edited, SAMPLE);
  store.transaction.commit(); // from here on, it outlives a reload
  await done;
}
