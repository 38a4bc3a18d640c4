// The count lives in this browser's IndexedDB: a photo is stored before it is sent, and the server keeps nothing.
const $ = id => document.getElementById(id);
const RETRY_MS = 3000, DRAWN_SIDE = 900, NOT_A_CELL = "not a cell";
const sections = new Map();
const tabs = new BroadcastChannel("cellbench");
let model = JSON.parse(localStorage.model ?? "null"), summary = null, sending = false, tallies = 0, retry;

const asked = request => new Promise((resolve, reject) => {
  request.onsuccess = request.oncomplete = () => resolve(request.result);
  request.onerror = request.onabort = () => reject(request.error);
});
const opening = indexedDB.open("cellbench", 1);
opening.onupgradeneeded = () => opening.result.createObjectStore("photos", {keyPath: "id"});
const database = await asked(opening);
const stored = async () => (await asked(database.transaction("photos").objectStore("photos").getAll())).sort((a, b) => a.added - b.added);

// Reads and writes in one transaction, so that an answer never brings back a photo that was dropped meanwhile.
async function change(id, edit) {
  const transaction = database.transaction("photos", "readwrite"), photos = transaction.objectStore("photos");
  const edited = edit(await asked(photos.get(id)));
  edited ? photos.put(edited) : photos.delete(id);
  await asked(transaction);
  tabs.postMessage(null);
}

function note(id, text) {
  $(id).textContent = text ?? "";
  $(id).hidden = !text;
}

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), {textContent: text}, properties);
}

async function call(path, body, headers = {}) {
  const options = {method: body ? "POST" : "GET", body, signal: AbortSignal.timeout(200_000)};
  const response = await fetch(path, {...options, headers: {...headers, Authorization: `Bearer ${localStorage.token ?? ""}`}});
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.detail), {status: response.status});
  return content;
}

// crypto.subtle needs https, which a lab's network seldom has. Two 32-bit FNV sums and the length tell photos apart.
async function fingerprint(file) {
  let a = 0x811c9dc5, b = 0x9e3779b9;
  const bytes = new Uint8Array(await file.arrayBuffer());
  for (let at = 0; at < bytes.length; at++) {
    a = Math.imul(a ^ bytes[at], 0x01000193);
    b = Math.imul(b ^ bytes[at], 0x85ebca6b) ^ (b >>> 15);
  }
  return `${file.size}-${a >>> 0}-${b >>> 0}`;
}

async function drawn(blob, longSide, canvas = document.createElement("canvas")) {
  const bitmap = await createImageBitmap(blob);
  const scale = longSide / Math.max(bitmap.width, bitmap.height);
  canvas.width = Math.max(1, Math.round(bitmap.width * scale));
  canvas.height = Math.max(1, Math.round(bitmap.height * scale));
  Object.assign(canvas.getContext("2d"), {imageSmoothingQuality: "high"}).drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  bitmap.close();
  return {canvas, scale};
}

async function shrunk(file) {
  try {
    const {canvas, scale} = model?.long_side ? await drawn(file, model.long_side) : {scale: 1};
    if (scale < 1) return {blob: await new Promise(done => canvas.toBlob(done, "image/jpeg", 0.95)), scale};
  } catch {} // a format that this browser lacks, such as HEIC, is left to the server
  return {blob: new Blob([await file.arrayBuffer()], {type: file.type}), scale: 1};
}

async function add(files) {
  const repeated = [];
  for (const file of files) {
    const photo = {id: await fingerprint(file), name: file.name, added: Date.now(), ...await shrunk(file)};
    await change(photo.id, earlier => {
      if (earlier) repeated.push(file.name);
      return earlier ?? photo;
    });
  }
  await refresh();
  if (repeated.length) note("problem", `Already counted: ${repeated.join(", ")}`);
}

async function send() {
  if (sending) return;
  sending = true;
  try {
    for (let photo; photo = (await stored()).find(each => !each.cells && !each.refused);) {
      const form = new FormData();
      form.append("file", photo.blob, "photo");
      const answer = await call("predict", form).catch(error => {
        if (![400, 413, 415, 422].includes(error.status)) throw error;
        return {refused: error.message};
      });
      await change(photo.id, stored => stored?.cells ? stored : stored && {...stored, ...answer, model: model.digest});
      await show();
    }
  } finally {
    sending = false;
  }
}

async function refresh() {
  clearTimeout(retry);
  note("problem", null);
  try {
    await show().catch(() => {});
    model = await call("model");
    localStorage.model = JSON.stringify(model);
    await send();
    await show();
  } catch (error) {
    note("problem", `${error.status ? error.message : "No connection to the server."} Your photos are safe here, and will be sent.`);
    retry = setTimeout(refresh, RETRY_MS);
  }
}

async function show() {
  const photos = await stored();
  for (const [id, section] of sections) if (!photos.some(photo => photo.id === id)) section.remove(), sections.delete(id);
  photos.forEach(showPhoto);
  const counted = photos.filter(photo => photo.model === model.digest && photo.cells);
  const countsOf = cells => Object.fromEntries(model.classes.map(name => [name, cells.filter(cell => cell.label === name).length]));
  const tallied = counted.map(({cells, nuclei, lamp, field_share, sketch}) => ({counts: countsOf(cells), nuclei, lamp, field_share, sketch}));
  const body = JSON.stringify({photos: tallied, missing: photos.length - counted.length}), turn = ++tallies;
  showLegend(countsOf(counted.flatMap(photo => photo.cells)));
  summary = null;
  document.querySelector("header").style.color = "#8a93a5"; // until the server has summed it up again
  const answer = await call("tally", body, {"Content-Type": "application/json"});
  if (turn !== tallies) return;
  summary = answer;
  document.querySelector("header").style.color = "";
  $("counted").textContent = summary.counted;
  $("wanted").textContent = `of ${summary.wanted} cells`;
  $("progress").value = summary.counted / summary.wanted;
  $("lines").replaceChildren(...summary.lines.map(line => element("p", line)));
  note("warning", summary.warning);
  showLegend(summary.result.counts);
  $("learnt").textContent = summary.learnt_from;
}

function showLegend(counts) {
  $("legend").replaceChildren(...model.classes.map((name, at) => element("span", `${name} ${counts[name]}`, {style: `border-color: ${model.colours[at]}`})));
}

function showPhoto(photo) {
  if (!sections.has(photo.id)) {
    sections.set(photo.id, $("photo").content.firstElementChild.cloneNode(true));
    $("photos").prepend(sections.get(photo.id));
  }
  const section = sections.get(photo.id), canvas = section.querySelector("canvas");
  const stale = photo.cells && photo.model !== model.digest;
  const cells = photo.cells?.filter(cell => cell.label !== NOT_A_CELL);
  const state = stale ? "from another model, not counted; drop it and add it again"
    : photo.refused ?? (!cells ? "waiting to be sent" : photo.cells[0]?.box === null ? photo.cells[0].label : `${cells.length} cells`);
  section.querySelector(".state").textContent = `${photo.name}: ${state}`;
  section.querySelector(".drop").onclick = () => change(photo.id, () => null).then(refresh);
  canvas.onclick = event => photo.cells && !stale && correct(photo, canvas, event);
  const look = JSON.stringify([photo.cells, stale]);
  if (canvas.dataset.look !== look) paint(canvas, photo, stale ? [] : photo.cells ?? [], canvas.dataset.look = look);
}

async function paint(canvas, photo, cells, look) {
  const picture = await drawn(photo.blob, DRAWN_SIDE).catch(() => null);
  if (canvas.dataset.look !== look) return;
  const [width, height] = photo.size ?? [4, 0.1];
  [canvas.width, canvas.height] = picture ? [picture.canvas.width, picture.canvas.height] : [DRAWN_SIDE, DRAWN_SIDE * height / width];
  const context = canvas.getContext("2d"), scale = canvas.width / width;
  if (picture) context.drawImage(picture.canvas, 0, 0);
  for (const cell of cells) {
    const [x1, y1, x2, y2] = (cell.box ?? [0, 0, width, height]).map(value => value * scale);
    Object.assign(context, {strokeStyle: model.colours[model.classes.indexOf(cell.label)] ?? "#888", lineWidth: 6});
    context.setLineDash(cell.predicted === undefined ? [] : [14, 8]);
    context.strokeRect(x1, y1, x2 - x1, y2 - y1);
  }
}

function correct(photo, canvas, event) {
  const scale = photo.size[0] / canvas.clientWidth, x = event.offsetX * scale, y = event.offsetY * scale;
  const distance = ({box}) => !box ? 0 : x < box[0] || x > box[2] || y < box[1] || y > box[3] ? Infinity
    : Math.hypot(x - (box[0] + box[2]) / 2, y - (box[1] + box[3]) / 2);
  const distances = photo.cells.map(distance), nearest = Math.min(...distances);
  const at = nearest < Infinity ? distances.indexOf(nearest) : -1;
  const half = photo.cells.length ? (photo.cells[0].box?.[2] - photo.cells[0].box?.[0]) / 2 : photo.size[0] / 25;
  const choose = label => change(photo.id, own => {
    const cell = own?.cells[at];
    if (cell) Object.assign(cell, {predicted: cell.predicted === undefined ? cell.label : cell.predicted, label});
    else own?.cells.push({label, predicted: null, score: null, box: [x - half, y - half, x + half, y + half]});
    return own;
  }).then(refresh);
  const labels = at < 0 ? model.classes : [...model.classes, NOT_A_CELL];
  $("choices").replaceChildren(...labels.map(label => element("button", label, {onclick: () => choose(label)})), element("button", "Cancel"));
  $("correct").showModal();
}

async function download() {
  await show().catch(() => {});
  const photos = (await stored()).map(({name, size, scale, cells, refused, model: digest}) => ({
    name,
    counted: Boolean(cells) && digest === model.digest,
    refused,
    size: size?.map(value => Math.round(value / scale)),
    cells: cells?.map(cell => ({...cell, box: cell.box?.map(value => Math.round(value / scale)) ?? null})),
  }));
  const result = {format: 1, note: "This is research software, not a diagnosis.", model, summary, photos};
  const href = URL.createObjectURL(new Blob([JSON.stringify(result, null, 1)], {type: "application/json"}));
  element("a", "", {href, download: "cellbench-count.json"}).click();
}

function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) localStorage.token = token;
  history.replaceState(null, "", location.pathname);
  refresh();
}

for (const input of [$("camera"), $("pick")]) {
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    add(files).catch(error => note("problem", `A photo could not be stored (${error.name}). Free some space, and add it again.`));
  };
}
$("download").onclick = download;
$("reset").onclick = async () => {
  if (!confirm("Remove all photos and corrections from this browser?")) return;
  for (const photo of await stored()) await change(photo.id, () => null);
  refresh();
};
tabs.onmessage = () => show().catch(() => {});
window.ononline = refresh;
window.onhashchange = takeToken;
takeToken();
document.body.dataset.ready = "true";
