// One photo's way to the server and back.

import { call } from "./server.js";

const PREVIEW_SIDE = 2048;

/** What the server finds, in the file's own pixels; and a preview, unless the file itself will do. */
export async function examine(file, model, seconds) {
  const bitmap = await createImageBitmap(file).catch(() => null); // HEIC and TIFF are left to the server
  const size = bitmap && [bitmap.width, bitmap.height];
  const [smaller, preview] = await Promise.all([shrunk(bitmap, model.long_side), shrunk(bitmap, PREVIEW_SIDE)]);
  bitmap?.close();
  const form = new FormData();
  form.append("file", smaller ?? file, "photo");
  const { preview: fromServer, ...found } = await call(`predict?preview=${!bitmap}`, form, seconds);
  const scales = found.size.map((side, axis) => smaller ? size[axis] / side : 1);
  const cells = found.cells.map(({ label, score, box }) => {
    return { label, score, box: box && box.map((value, at) => Math.round(10 * scales[at % 2] * value) / 10) };
  });
  const bytes = fromServer && Uint8Array.from(atob(fromServer), (letter) => letter.charCodeAt(0));
  return {
    ...found,
    cells,
    size: smaller ? size : found.size,
    preview: bytes ? new Blob([bytes], { type: "image/jpeg" }) : preview,
  };
}

function shrunk(bitmap, longSide) {
  const scale = bitmap && longSide ? longSide / Math.max(bitmap.width, bitmap.height) : 1;
  if (scale >= 1) return null;
  const canvas = document.createElement("canvas");
  canvas.width = Math.max(1, Math.round(bitmap.width * scale));
  canvas.height = Math.max(1, Math.round(bitmap.height * scale));
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.95));
}
